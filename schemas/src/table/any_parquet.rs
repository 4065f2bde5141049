//! Reads the text and the numbers of any program's Parquet table, as the fields that a row of JSON would have.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{ConvertedType, Type};
use parquet::schema::types::ColumnDescriptor;
use serde_json::Value;

use super::reader::damaged;
use crate::{Error, Result};

/// The values of one row, each under the name of its column.
pub type Fields = Vec<(String, Value)>;

/// Whether the file at `path` starts as Parquet does.
pub fn is_parquet(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"PAR1"
}

/// Every row of the table at `path`. Embedded photos and lists of numbers are not read.
pub fn rows_of_any_parquet(path: &Path) -> Result<impl Iterator<Item = Result<Fields>>> {
    crate::io::note_read(path);
    let file = File::open(path).map_err(|cause| Error::reading(path, &cause))?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder =
        ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).map_err(|cause| damaged(path, cause))?;
    let schema = builder.parquet_schema();
    let is_small = |column: &ColumnDescriptor| match column.physical_type() {
        Type::BYTE_ARRAY => matches!(column.converted_type(), ConvertedType::UTF8 | ConvertedType::JSON),
        Type::FIXED_LEN_BYTE_ARRAY => false,
        _ => column.max_rep_level() == 0,
    };
    let wanted =
        ProjectionMask::leaves(schema, (0..schema.num_columns()).filter(|&leaf| is_small(&schema.column(leaf))));
    let batches = builder.with_projection(wanted).build().map_err(|cause| damaged(path, cause))?;
    Ok(batches.flat_map(move |batch| match batch {
        Ok(batch) => (0..batch.num_rows()).map(|row| Ok(fields(&batch, row))).collect(),
        Err(cause) => vec![Err(damaged(path, cause))],
    }))
}

fn fields(batch: &RecordBatch, row: usize) -> Fields {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    columns.map(|(field, column)| (field.name().clone(), value(column, row))).collect()
}

fn value(column: &dyn Array, row: usize) -> Value {
    match column.data_type() {
        _ if column.is_null(row) => Value::Null,
        DataType::Utf8 => column.as_string::<i32>().value(row).into(),
        DataType::Boolean => column.as_boolean().value(row).into(),
        DataType::Int8 => column.as_primitive::<Int8Type>().value(row).into(),
        DataType::Int16 => column.as_primitive::<Int16Type>().value(row).into(),
        DataType::Int32 => column.as_primitive::<Int32Type>().value(row).into(),
        DataType::Int64 => column.as_primitive::<Int64Type>().value(row).into(),
        DataType::UInt32 => column.as_primitive::<UInt32Type>().value(row).into(),
        DataType::UInt64 => column.as_primitive::<UInt64Type>().value(row).into(),
        DataType::Float32 => column.as_primitive::<Float32Type>().value(row).into(),
        DataType::Float64 => column.as_primitive::<Float64Type>().value(row).into(),
        DataType::List(_) => {
            let items = column.as_list::<i32>().value(row);
            (0..items.len()).map(|item| value(&items, item)).collect()
        }
        DataType::Struct(members) => {
            let members = members.iter().zip(column.as_struct().columns());
            Value::Object(members.map(|(member, values)| (member.name().clone(), value(values, row))).collect())
        }
        _ => Value::Null,
    }
}
