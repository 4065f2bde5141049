use super::*;

fn file(text: &str) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, text).unwrap();
    path
}

/// Each predicted caption, and then the references that it is joined to.
fn joined(references: &str, predictions: &str) -> Result<Vec<String>> {
    let source = file(references);
    let references = References::read(&source)?;
    let predicted = Predictions::read(&file(predictions))?.joined(&references, &source)?;
    let mut rows =
        Vec::from_iter(predicted.iter().map(|(id, own)| format!("{own}: {}", references.list[id].captions.join("|"))));
    rows.sort();
    Ok(rows)
}

const BY_NAME: &str = r#"[{"image_id": "elk.jpg", "caption": "x"}, {"image_id": "owl", "caption": "y"}]"#;
const EXPECTED: [&str; 2] = ["x: an elk|elk's head", "y: an owl"];

#[test]
fn every_layout_of_references_gives_the_same_whatever_its_ending() {
    for layout in [
        "\"elk.jpg#0\"\t\"an elk\"\nelk.jpg#1\telk's head\n\nowl.jpg#0 an owl\n",
        "image,caption\nelk.jpg,an elk\nelk.jpg,elk's head\nowl.jpg,an owl\n",
        "image_name| comment_number| comment\nelk.jpg| 0| an elk\nelk.jpg| 1   elk's head\nowl.jpg| 0| an owl\n",
        "Caption ID;File;Caption 1;Caption 2\n1;elk.jpg;an elk;elk's head\n2;owl.jpg;an owl;\n",
        "image,captions\nelk.jpg,\"['an elk', \"\"elk's head\"\"]\"\nowl.jpg,['an\\x20owl']\n",
        "image,captions\nelk.jpg,\"['an elk'\n 'elk\\'s head']\"\nowl.jpg,\"[\"\"an owl\"\"]\"\n",
        r#"[{"image": "val/elk.jpg", "caption": ["an elk", "elk's head"]}, {"image": "val/owl.jpg", "caption": "an owl"}]"#,
        r#"{"elk.jpg": ["an elk", {"caption": "elk's head"}], "owl": "an owl"}"#,
        r#"{"dataset_name": "t", "data": [
            {"image_id": "elk", "caption_str": "an elk", "reference_strs": ["an elk", "elk's head"]},
            {"image_id": "elk", "caption_str": "elk's head", "reference_strs": ["an elk", "elk's head"]},
            {"image_id": "owl", "image_path": "train/owl.jpg", "caption_str": "an owl"}]}"#,
        r#"{"annotations": [{"image_id": "elk", "caption": "an elk"}, {"image_id": "elk", "caption": "elk's head"},
            {"image_id": "owl", "caption": "an owl"}, {"image_id": "owl", "caption": "spam", "is_rejected": true},
            {"image_id": "owl", "caption": "too dark", "is_rejected": false, "is_precanned": true}]}"#,
        r#"{"images": [{"filename": "elk.jpg", "cocoid": 2, "sentences": [{"raw": "an elk"}, {"raw": "elk's head"}]},
            {"filename": "owl.jpg", "cocoid": 1, "sentences": [{"raw": "an owl"}]}]}"#,
    ] {
        assert_eq!(joined(layout, BY_NAME).unwrap(), EXPECTED, "{layout}");
    }
}

#[test]
fn every_layout_of_predictions_finds_its_images_by_id_further_id_or_name() {
    let references = r#"{"images": [{"filename": "2.jpg", "id": 1, "imgid": 7, "sentences": [{"raw": "an elk"}, {"raw": "elk's head"}]},
        {"filename": "1.jpg", "id": 2, "imgid": 8, "sentences": [{"raw": "an owl"}]}]}"#;
    for layout in [
        r#"[{"image_id": 1, "caption": "x", "score": NaN}, {"image_id": "2", "caption": "y", "p": [-Infinity, "NaN"]}]"#,
        r#"{"7": ["x"], "8": [{"caption": "y"}]}"#,
        "{\"file\": \"new/2.jpg\", \"image_id\": 2, \"caption\": \"x\"}\n{\"file\": \"1.jpg\", \"image_id\": 1, \"caption\": \"y\"}\n",
        "1\t\"[{\"\"caption\"\": \"\"x\"\"}]\"\n2\t[\"y\"]\n",
        "image_id,prediction\n1.0,x\n2.0,y\n",
        "1\t[{\"caption\": \"x\", \"conf\": 0.5}]\n2\t[{\"caption\": \"y\", \"conf\": NaN}]\n",
    ] {
        assert_eq!(joined(references, layout).unwrap(), EXPECTED, "{layout}");
    }
    for (predictions, expected) in [
        (r#"{"1": "x", "8": "y"}"#, "no caption for the images 8"),
        (r#"{"1.jpg": "x", "7.jpg": "y"}"#, "no caption for the images 7.jpg"),
        (r#"{"1": ["x", "y"]}"#, "more than one caption for the images 1"),
        (r#"[{"image_id": 1, "caption": NaN}]"#, "element 0: it has no caption"),
    ] {
        let message = joined(references, predictions).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_unknown_layout_is_called_so_and_a_broken_list_is_placed() {
    for layout in [
        r#"{"images": {"1": "a"}}"#,
        r#"[["a", "b"]]"#,
        r#"["a"]"#,
        r#"[{"url": "a"}]"#,
        r#"{"a": {"b": 1}}"#,
        "a\tb\n",
    ] {
        let message = read(&file(layout)).unwrap_err().to_string();
        assert!(
            message.contains("layout is unknown") && message.contains("TextCaps") && !message.contains("invalid"),
            "{message}"
        );
    }
    let message =
        read(&file("image,caption\na.jpg,[sic] an owl [sic]\nb.jpg,\"['an elk', 3]\"\n")).unwrap_err().to_string();
    assert!(message.contains("line 3: the cell ['an elk', 3]"), "{message}");
    assert!(
        read(&file("a.jpg#0\tan owl\tchecked\n")).unwrap_err().to_string().contains("line 1: it has a third column")
    );
}
