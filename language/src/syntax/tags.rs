//! The Penn Treebank's parts of speech, and the relations of Universal Dependencies.

macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $first:ident $first_text:literal $($variant:ident $text:literal)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub(crate) enum $name { #[default] $first, $($variant,)* }

        impl $name {
            /// Stored weights depend on this order.
            pub(crate) const ALL: [Self; 48] = [Self::$first, $(Self::$variant,)*];

            pub(crate) fn name(self) -> &'static str {
                match self { Self::$first => $first_text, $(Self::$variant => $text,)* }
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                match name { $first_text => Some(Self::$first), $($text => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

named! {
    /// A part of speech.
    Tag {
        Foreign "FW" Noun "NN" Nouns "NNS" Name "NNP" Names "NNPS" Adjective "JJ" Comparative "JJR" Superlative "JJS"
        Verb "VB" Past "VBD" Gerund "VBG" Participle "VBN" Present "VBP" ThirdPerson "VBZ" Modal "MD"
        Adverb "RB" More "RBR" Most "RBS" Particle "RP" Preposition "IN" To "TO" Determiner "DT" Predeterminer "PDT"
        Number "CD" Conjunction "CC" Pronoun "PRP" Possessive "PRP$" Genitive "POS" There "EX" Which "WDT" Who "WP"
        Whose "WP$" Where "WRB" Interjection "UH" Bullet "LS" Symbol "SYM" Currency "$" Address "ADD" Affix "AFX"
        Ornament "NFP" Hyphen "HYPH" Comma "," Stop "." Colon ":" OpenQuote "``" CloseQuote "''"
        OpenBracket "-LRB-" CloseBracket "-RRB-"
    }
}

named! {
    /// How a word depends on its head.
    Label {
        Dep "dep" Root "root" Nsubj "nsubj" NsubjPass "nsubj:pass" Csubj "csubj" Expl "expl" Obj "obj" Iobj "iobj"
        Obl "obl" OblAgent "obl:agent" OblUnmarked "obl:unmarked" Nmod "nmod" NmodPoss "nmod:poss"
        NmodUnmarked "nmod:unmarked" Appos "appos" Case "case" Mark "mark" Det "det" Predet "det:predet" Amod "amod"
        Nummod "nummod" Advmod "advmod" Compound "compound" Prt "compound:prt" Flat "flat" Fixed "fixed" Aux "aux"
        AuxPass "aux:pass" Cop "cop" Conj "conj" Cc "cc" Preconj "cc:preconj" Punct "punct" Acl "acl" Relcl "acl:relcl"
        Advcl "advcl" AdvRelcl "advcl:relcl" Ccomp "ccomp" Xcomp "xcomp" Parataxis "parataxis" Discourse "discourse"
        List "list" Vocative "vocative" Goeswith "goeswith" Reparandum "reparandum" Orphan "orphan"
        Dislocated "dislocated" Clf "clf"
    }
}

impl Tag {
    pub(crate) fn is_noun(self) -> bool {
        (Self::Noun..=Self::Names).contains(&self)
    }

    pub(crate) fn is_adjective(self) -> bool {
        (Self::Adjective..=Self::Superlative).contains(&self)
    }

    pub(crate) fn is_verb(self) -> bool {
        (Self::Verb..=Self::ThirdPerson).contains(&self)
    }

    pub(crate) fn is_participle(self) -> bool {
        matches!(self, Self::Gerund | Self::Participle)
    }

    /// The tag without number, degree or tense.
    pub(crate) fn coarse(self) -> Self {
        match self {
            _ if self.is_noun() => Self::Noun,
            _ if self.is_adjective() => Self::Adjective,
            _ if self.is_verb() && !self.is_participle() => Self::Verb,
            Self::More | Self::Most => Self::Adverb,
            other => other,
        }
    }
}

impl Label {
    /// The relation of that name, or else of the name without its subtype.
    pub(crate) fn nearest(name: &str) -> Option<Self> {
        Self::named(name).or_else(|| Self::named(name.split(':').next()?))
    }

    /// The name without its subtype, by which the CoNLL 2018 shared task compares relations.
    pub(crate) fn universal(self) -> &'static str {
        self.name().split(':').next().unwrap_or_default()
    }
}
