use super::*;

fn file(text: &str) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, text).unwrap();
    path
}

/// Each predicted caption, and then the references that it is joined to.
fn joined(references: &str, predictions: &str) -> Result<Vec<String>> {
    let source = file(references);
    let references = References::read(&source, &ColumnChoice::default())?;
    let predicted = Predictions::read(&file(predictions), &ColumnChoice::default())?.joined(&references, &source)?;
    let mut rows = Vec::from_iter(
        predicted
            .iter()
            .map(|(id, predicted_caption)| format!("{predicted_caption}: {}", references.list[id].captions.join("|"))),
    );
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
        "elk.jpg\tan elk\nelk.jpg\telk's head\nowl.jpg\tan owl\n",
        "image,captions\nelk.jpg,\"an elk\nelk's head\"\nowl.jpg,an owl\n",
        "image,caption\nelk.jpg,an elk | elk's head\nowl.jpg,\"('an owl',)\"\n",
        "id,path,reference a,reference b,prediction\n2,elk.jpg,an elk,elk's head,no\n1,owl.jpg,an owl,,no\n",
        "annotation_id,caption,captioning,id\n1,\"{\"\"text\"\": [\"\"an elk\"\", \"\"elk's head\"\"]}\",/data/upload/1/0a0a0a0a-elk.jpg,1\n\
            2,an owl,/data/upload/1/12345678-owl.jpg,2\n",
        r#"[{"id": 1, "data": {"captioning": "/data/upload/1/0a0a0a0a-elk.jpg"}, "annotations": [
                {"result": [{"type": "textarea", "value": {"text": ["an elk", "elk's head"]}}]},
                {"was_cancelled": true, "result": [{"type": "textarea", "value": {"text": ["unsure"]}}]}]},
            {"id": 2, "data": {"captioning": "s3://zoo/owl.jpg"}, "annotations": [{"result": [{"type": "textarea", "value": {"text": ["an owl"]}}]}]},
            {"id": 3, "data": {"captioning": "s3://zoo/bat.jpg"}, "annotations": []}]"#,
        r#"{"format_version": "1.0", "images": {"/x/elk.jpg": {"caption": ["an elk", "elk's head"], "tags": "elk"}, "/x/owl.jpg": {"caption": "an owl"}}}"#,
        r#"[{"id": "1", "image": "elk.jpg", "conversations": [{"from": "human", "value": "<image>"}, {"from": "gpt", "value": "an elk"}]},
            {"id": "2", "image": "elk.jpg", "conversations": [{"from": "human", "value": "<image>"}, {"from": "gpt", "value": "elk's head"}]},
            {"id": "3", "image": "owl.jpg", "conversations": [{"role": "assistant", "content": [{"type": "text", "text": "an owl"}]}]}]"#,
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
        r#"[{"image_id": 7, "caption": "x", "score": NaN}, {"image_id": "8", "caption": "y", "p": [-Infinity, "NaN"]}]"#,
        "image,reference,prediction\n2.jpg,an elk,x\n1.jpg,an owl,y\n",
        r#"{"2.jpg": {"captions": ["an elk"], "generated_caption": "x"}, "1.jpg": {"captions": [], "generated_caption": "y"}}"#,
        r#"{"7": ["x"], "8": [{"caption": "y"}]}"#,
        "{\"file\": \"new/2.jpg\", \"image_id\": 2, \"caption\": \"x\"}\n{\"file\": \"1.jpg\", \"image_id\": 1, \"caption\": \"y\"}\n",
        "7\t\"[{\"\"caption\"\": \"\"x\"\"}]\"\n8\t[\"y\"]\n",
        "image_id,prediction\n7.0,x\n8.0,y\n",
        "7\t[{\"caption\": \"x\", \"conf\": 0.5}]\n8\t[{\"caption\": \"y\", \"conf\": NaN}]\n",
    ] {
        assert_eq!(joined(references, layout).unwrap(), EXPECTED, "{layout}");
    }
    for (predictions, expected) in [
        (r#"{"1": "x", "2": "y"}"#, "in two ways: by `id`, and by `file_name`"),
        ("image,caption,text\n1.jpg,x,y\n", "any of `caption`, `text`. Its columns are"),
        ("image,caption,blip\n1.jpg,an owl,a bird at night\n", "any of `caption`, `blip`"),
        ("image,photo,caption\n1.jpg,2.jpg,x\n", "named by any of `image`, `photo`"),
        ("image,words\n1.jpg,x\n", "Its columns are `image`, `words`"),
        ("image,caption\nday/1.jpg,x\nnight/1.jpg,y\n", "`1.jpg` may be any of 2 images"),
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
    for layout in [r#"{"images": 3}"#, r#"[["a", "b"]]"#, r#"["a"]"#, r#"{"a": 1}"#, "a\n"] {
        let message = read(&file(layout)).unwrap_err().to_string();
        assert!(message.contains("TextCaps") && !message.contains("invalid type: map"), "{message}");
    }
    let message =
        read(&file("image,caption\na.jpg,[sic] an owl [sic]\nb.jpg,\"['an elk', 3]\"\n")).unwrap_err().to_string();
    assert!(message.contains("line 3: the cell ['an elk', 3]"), "{message}");
    assert!(
        read(&file("a.jpg#0\tan owl\tchecked\n")).unwrap_err().to_string().contains("line 1: it has a third column")
    );
}

#[test]
fn a_folder_adds_up_its_lists_or_the_text_files_beside_its_photos() {
    let captions_in = |files: &[(&str, &str)]| {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| crate::io::output::write(&folder.path().join(name), text).unwrap());
        let described = |image: Described| format!("{}: {}", image.file_name.unwrap(), image.captions.join("|"));
        read(folder.path()).map(|list| std::collections::BTreeSet::from_iter(list.into_values().map(described)))
    };
    let lists = [("a.csv", "image,caption\n1.jpg,an elk\n"), ("b/c.jsonl", r#"{"image": "1.jpg", "text": "a deer"}"#)];
    assert_eq!(captions_in(&lists).unwrap(), ["1.jpg: an elk|a deer".to_owned()].into());

    let expected = ["day/1.jpg: an elk|a deer", "night/1.png: an owl"].map(str::to_owned).into();
    let photos = [("day/1.jpg", "elk"), ("night/1.png", "owl")];
    let sidecars = [("day/1.txt", "an elk\r\na deer\r\n"), ("night/1.png.caption", "an owl")];
    assert_eq!(captions_in(&[photos, sidecars].concat()).unwrap(), expected);
    let lists = [
        ("day/metadata.csv", "file_name,text\n1.jpg,an elk\n1.jpg,a deer"),
        ("night/metadata.csv", "file_name,text\n1.png,an owl"),
    ];
    assert_eq!(captions_in(&[photos, lists].concat()).unwrap(), expected);
    for (more, expected) in
        [(("day/1.caption", "elk"), "1.caption or of 1.txt"), (("day/1.txt", "0 0.5 0.5 0.1 0.1"), "YOLO")]
    {
        let message = captions_in(&[&photos[..], &sidecars, &[more]].concat()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

/// However rows, columns and folders are shuffled or renamed, each caption is joined to its own photo or the file is refused.
#[test]
fn properties_each_caption_finds_its_own_photo_or_the_file_is_refused() {
    use rand::seq::{IndexedRandom, SliceRandom};
    use rand::{RngExt, SeedableRng};

    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let mut accepted = 0;
    const ROUNDS: usize = 600;
    for _ in 0..ROUNDS {
        // No path is the ending of another, so a shortened name is never another photo's whole one.
        let mut photos = Vec::new();
        for folder in ["cats/", "dogs/", "hot dogs/", "old/pets/", "new/pets/"] {
            photos.extend(
                ["1", "2", "café"].iter().filter(|_| rng.random_bool(0.25)).map(|stem| format!("{folder}{stem}.jpg")),
            );
        }
        let mut sheet = |columns: &[(&[&str], &str)], shortens: bool| {
            let mut columns =
                Vec::from_iter(columns.iter().map(|(names, cell)| (*names.choose(&mut rng).unwrap(), *cell)));
            columns.push(("id", "ROW"));
            columns.shuffle(&mut rng);
            let mut order = Vec::from_iter(photos.iter().enumerate());
            order.shuffle(&mut rng);
            let separator = *[",", "\t", ";"].choose(&mut rng).unwrap();
            let mut lines = vec![Vec::from_iter(columns.iter().map(|(name, _)| *name)).join(separator)];
            for (row, (photo, path)) in order.into_iter().enumerate() {
                let name = match rng.random_range(0..8) {
                    0 => path.replace('/', "\\"),
                    1 => format!("./{path}"),
                    2 => path.replace('é', "e\u{301}").replace("jpg", "JPG"),
                    3 if shortens => path.rsplit('/').next().unwrap().to_owned(),
                    4 if shortens => format!("/home/me/{path}"),
                    _ => path.clone(),
                };
                let cell = |(_, cell): &(_, &str)| {
                    cell.replace("ROW", &(row + 1).to_string())
                        .replace("PHOTO", &photo.to_string())
                        .replace("NAME", &name)
                };
                lines.push(Vec::from_iter(columns.iter().map(cell)).join(separator));
            }
            lines.join("\n")
        };
        let image: (&[&str], _) = (&["image", "File Name", "path", "captioning"], "NAME");
        let by_people: (&[&str], _) = (&["caption", "reference", "Ground Truth", "text"], "people saw photo PHOTO");
        let by_system: (&[&str], _) = (&["prediction", "generated_caption", "caption", "blip"], "it saw photo PHOTO");
        let references = sheet(&[image, by_people], false);
        let predictions = sheet(&[image, by_people, by_system], true);
        if let Ok(rows) = joined(&references, &predictions) {
            let expected = (0..photos.len()).map(|photo| format!("it saw photo {photo}: people saw photo {photo}"));
            assert_eq!(
                rows,
                Vec::from_iter(std::collections::BTreeSet::from_iter(expected)),
                "{references}\n\n{predictions}"
            );
            accepted += 1;
        }
    }
    assert!(accepted > ROUNDS / 3, "only {accepted} were accepted");
}
