//! What a token may look like.
//!
//! The rules match one byte a character, which keeps Unicode's large classes out of the patterns.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// In characters. Without a limit, a line with no space would take quadratic time.
pub(super) const LONGEST_TOKEN: usize = 256;

const LETTER: u8 = 0x80;
const APOSTROPHE: u8 = 0x81;
const OPENING_QUOTE: u8 = 0x82;
const HYPHEN: u8 = 0x83;
/// Other quotes, dashes and the ellipsis.
const IGNORED: u8 = 0x84;
const SYMBOL: u8 = 0x85;
/// Passed over, as emoji are.
pub(super) const UNKNOWN: u8 = 0x86;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Kind {
    Word,
    /// "'s" and "n't", whose apostrophes are made straight.
    Clitic,
    /// A quote, a dash or an ellipsis.
    Ignored,
}

pub(super) fn shape(c: char) -> u8 {
    match c {
        _ if c.is_whitespace() || c.is_control() => b' ',
        _ if c.is_ascii() => c as u8,
        '’' => APOSTROPHE,
        '‘' | '‛' => OPENING_QUOTE,
        '‐' | '‑' => HYPHEN,
        '“' | '”' | '«' | '»' | '‹' | '›' | '–' | '—' | '―' | '…' => IGNORED,
        '€' | '₤' => SYMBOL,
        // The soft hyphen, combining accents, and the marks of Devanagari.
        '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{900}'..='\u{963}' => LETTER,
        '\u{200b}'..='\u{2012}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '₠'..='\u{20ff}' | '‼' => {
            UNKNOWN
        }
        '\u{e000}'..='\u{f8ff}' | '\u{fe00}'..='\u{feff}' | '\u{fff0}'.. => UNKNOWN,
        _ if c.is_alphabetic() => LETTER,
        _ => SYMBOL,
    }
}

/// These keep their full stop, in any letter case.
const TITLES: &str = "adj|adm|adv|alex|asst|attys?|ave|brig|capt|cf|cie|cmdr|col|comdr|cpl|dept|det|drs?|elec|ens|ft|\
    gen|govs?|hon|insp|invt|jos|lieut|lt|maj|messrs|mfg|mlle|mme|mrs?|ms|msgr|mtg?|natl|pfc|ph|pres|profs?|pvt|reps?|\
    rev|sens?|sfc|sgt|spc|ste?|supts?|vs|wm";
/// So do these, which may end a sentence and are never joined to one letter after them.
const ABBREVIATIONS: &str = "al|ala|apr|ariz|assn|aug|bhd|bldg|blvd|bros|calif|colo|conn|corp|cos?|ct|dak|dec|esq|est|\
    etc|ext|feb|fla|fri|ga|inc|ind|intl|jan|jr|jul|jun|kan|ky|ltd|mar|md|minn|mo|mon|mont|neb|nev|nov|oct|okla|penn|\
    plc|pt[ey]|rd|rt|sept?|seq|sq|sr|sys|tel|tenn|thu|thurs|tues?|univ|va|vt|wed|wis|wyo|ph\\.d";
/// These are words too, and need a capital to be abbreviations.
const STATES: &str = "A(?i:rk|z)|D(?i:el)|I(?i:ll)|L(?i:a)|M(?i:ass|iss)|O(?i:re)|P(?i:a)|T(?i:ex)|W(?i:ash)";
/// After one letter and a full stop, these start a new sentence.
const OPENERS: &str = "A(?i:bout|fter|n|s|t)?|B(?i:ut)|E(?i:arlier)|H(?i:e|er|ere|owever)|I(?i:f|n|t)|L(?i:ast)|\
    M(?i:any|ore)|N(?i:ow)|O(?i:nce|ne|ther|ur)|S(?i:he|ince|o|ome|uch)|T(?i:hat|he|heir|hen|here|hese|hey|his)|\
    W(?i:e|hat|hen|hile)|Y(?i:et|ou)";

/// The first so many rules are all that keep a full stop before a space.
pub(super) const FULL_STOPS: usize = 4;

/// Where a pattern has a group, that is the token, and the rest is only looked at.
pub(super) static RULES: LazyLock<Vec<(Regex, Kind)>> = LazyLock::new(|| {
    let letter = r"[A-Za-z\x80]";
    let plain = r"[A-Za-z0-9\x80]";
    let apostrophe = r"['\x81]";
    let any_apostrophe = r"['`\x81\x82]";
    let word = format!("{letter}{plain}*(?:[.!?]{letter}{plain}*)*");
    let part = format!("(?:[dDlLoO]{any_apostrophe}{plain})?{plain}+");
    let compound = format!(r"{part}(?:[-_\x83]{part})*");
    let initials = r"[A-Za-z](?:\.[A-Za-z])+\.";
    let slashed = "[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}";
    let clitic = format!("{apostrophe}(?i:s|m|d|re|ve|ll)");
    let not = format!("[nN]{any_apostrophe}[tT]");
    let address = r#"[^ "<>|(){}\x86]"#;
    let words = [
        // Full stops that belong to a word.
        format!(r"((?:(?i:{ABBREVIATIONS})|{STATES})\.).."),
        format!(r"([A-Za-z])\. +(?:{OPENERS}) "),
        format!(r"{initials}|(?i:{TITLES}|[a-z])\."),
        r"((?i:art|ca|figs?|nos?|op|pp|prop)\.) ?[0-9]".to_owned(),
        // Tags, entities and plain words.
        r"</?[A-Za-z!?][A-Za-z0-9_:.-]* ?/?>".to_owned(),
        "&(?i:amp|lt|gt);".to_owned(),
        format!("({word}){clitic}"),
        format!("([A-Za-z]*[A-MO-Za-mo-z]){not}"),
        word.clone(),
        // Apostrophes that belong to a word.
        format!("{apostrophe}(?i:n{apostrophe}|em|till?|cause|[2-9]0s)"),
        format!("({apostrophe}(?:[nN]|[0-9][0-9])) "),
        format!("(?i:[ldj]|ol|dunkin|somethin){apostrophe}"),
        format!("([yY]{apostrophe}){letter}"),
        "('[tT])(?i:is|was)".to_owned(),
        format!("[A-HJ-XZn]{any_apostrophe}{letter}{{2,}}"),
        format!("{letter}+[aeiouyAEIOUY]{any_apostrophe}[aeiouA-Z]{letter}*"),
        "(?i:c'mon|e'er|s'mores|ev'ry|li'l|nat'l|nor'easter)".to_owned(),
        // Addresses and hashtags.
        format!(r#"https?://{address}+[^ "<>|(){{}}.!?,-]"#),
        r#"[a-z0-9.-]*[a-z]\.(?:com|net|org|edu)/[^ "<>|()]+[^ "<>|(){}.!?,-]"#.to_owned(),
        format!(r#"[A-Za-z0-9]{address}*@{address}*[^ "<>|(){{}}.]"#),
        format!("@[A-Za-z_][A-Za-z0-9_]*|#{word}"),
        // Dates, numbers, fractions and telephone numbers.
        "[0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{2,4}".to_owned(),
        "[-+]?(?:[0-9]*(?:[.:,][0-9]+)+|[0-9]+)".to_owned(),
        "(?:[0-9]{1,4}[- ])?[0-9]{1,4}/[0-9]{1,4}".to_owned(),
        r"(?:\([0-9]{2,3}\) ?|\+?(?:[0-9]{2,4}[- ]){1,2})[0-9]{3,4}[- ]?[0-9]{3,5}".to_owned(),
        r"[A-Z]*\$|[cCfF]#|[cC]\+\+|(?i:anti|pro)-".to_owned(),
        format!("{slashed}(?:/{slashed}){{1,2}}"),
        // A full stop before another mark.
        format!(r"((?:{word}|{compound})\.)[,;:]"),
        // Words joined by hyphens or ampersands.
        format!("[A-Za-z0-9][A-Za-z0-9.,]*(?:-(?:{initials}|[A-Za-z0-9]+))+"),
        compound.clone(),
        "[A-Z]+(?:(?:&amp;|[+&])[A-Z]+)+".to_owned(),
        // Smileys, and runs of one mark.
        r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z]".to_owned(),
        r"[-^x=~<>']_[-^x=~<>']|[?!]+|\*+|_+|#+|@+|<<|>>|-{5,}".to_owned(),
    ];
    let clitics = [format!("({clitic})[^A-Za-z]"), format!("({not})[^A-Za-z]")];
    let ignored = [r#"&(?:quot|apos|nbsp|mdash|ndash);|\.{3,}|-{2,4}|''|``|["'`\x81-\x84]"#.to_owned()];
    let compile = |(pattern, kind): (String, Kind)| {
        (Regex::new(&format!("(?-u)^(?:{pattern})")).expect("the patterns are constant"), kind)
    };
    let words = words.into_iter().map(|pattern| (pattern, Kind::Word));
    words.chain(clitics.map(|c| (c, Kind::Clitic))).chain(ignored.map(|i| (i, Kind::Ignored))).map(compile).collect()
});
