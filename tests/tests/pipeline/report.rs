use mcnoc_tests::{Ran, Scratch};

#[test]
fn the_page_has_every_part_loads_nothing_and_keeps_text_as_text() {
    let scratch = Scratch::default();
    scratch.make("manual", "").ok();
    scratch.write("mine.csv", "subject,relation,object\nzebra,</pre><img src=x>,tree\nbus,near,bench\n");
    Ran::of(&mut scratch.mcnoc(&["manual", "import", "mine.csv", "--remove-missing"], "")).ok();
    scratch.make("all", "").ok();
    let page = scratch.text("report.html");
    for part in
        ["CIDEr-D", "Template loss", "<polyline", "class=\"box\"", "bus\tnear\tbench", "coco_captions", "train.steps"]
    {
        assert!(page.contains(part), "no `{part}`");
    }
    assert!(
        page.contains("&lt;img src=x&gt;")
            && !page.contains("<img")
            && !page.contains("http:")
            && !page.contains("https:")
    );
}
