//! The README and the pages under docs/.

use std::fs;
use std::path::PathBuf;

use tidegate_testkit::repository;

pub(crate) struct Page {
    pub(crate) path: PathBuf,
    /// Everything outside the fenced blocks.
    pub(crate) prose: String,
    pub(crate) blocks: Vec<Block>,
}

pub(crate) struct Block {
    /// What follows the opening fence, such as `yaml` or `sh manual`.
    pub(crate) kind: String,
    pub(crate) text: String,
}

impl Page {
    pub(crate) fn all() -> Vec<Self> {
        let listed = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let paths = listed(repository().to_owned()).chain(listed(repository().join("docs")));
        paths.filter(|path| path.extension() == Some("md".as_ref())).map(Self::read).collect()
    }

    pub(crate) fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        let sections: Vec<_> = text.split("\n```").collect();
        let blocks = sections.iter().skip(1).step_by(2).map(|fenced| {
            let (kind, text) = fenced.split_once('\n').unwrap();
            Block { kind: kind.to_owned(), text: format!("{text}\n") }
        });
        Self {
            path,
            prose: sections.iter().copied().step_by(2).collect(),
            blocks: blocks.collect(),
        }
    }

    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap().display().to_string()
    }

    pub(crate) fn blocks_of(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |block| block.kind == kind).map(|block| &*block.text)
    }
}
