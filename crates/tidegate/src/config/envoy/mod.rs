//! The `envoy` section, and the envoyproxy/ratelimit files that it names.

mod file;
mod reader;

use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_core::envoy::Node;
use tidegate_core::rules::Rule;

use self::reader::Reader;

/// How the Envoy rate limit service behaves.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EnvoySection {
    /// A file in the format of envoyproxy/ratelimit, or a folder of them.
    pub configs: Option<PathBuf>,
    /// Lets several of those files describe one domain.
    pub merge_domains: bool,
    /// The limits in those files count and report, but refuse nothing.
    pub shadow_mode: bool,
    /// Every limit in those files has `quota_mode`.
    pub quota_mode: bool,
    /// Answers carry the call's descriptors, and their `metadata`, as dynamic metadata.
    pub dynamic_metadata: bool,
    /// Answers carry the rate-limit headers and a refusal's body, for Envoy to pass on.
    pub response_headers: bool,
}

impl Default for EnvoySection {
    fn default() -> Self {
        Self {
            configs: None,
            merge_domains: false,
            shadow_mode: false,
            quota_mode: false,
            dynamic_metadata: false,
            response_headers: true,
        }
    }
}

/// The `envoy` section with its files read.
#[derive(Clone, Debug, Default)]
pub struct EnvoyConfig {
    /// The section as it was written.
    pub section: EnvoySection,
    /// One rule for each limit, and one for each domain's overrides.
    pub rules: Vec<Rule>,
    /// What was read, to be watched for changes.
    pub files: Vec<PathBuf>,
    /// What was accepted but has no effect.
    pub warnings: Vec<String>,
    domains: HashMap<Box<[u8]>, Domain>,
}

/// The limits of one domain.
#[derive(Clone, Debug)]
pub struct Domain {
    /// Its descriptors.
    pub descriptors: Node,
    /// The rule that counts for descriptors that bring a limit of their own.
    pub override_rule: String,
    file: PathBuf,
}

impl EnvoySection {
    /// Reads `configs`. A relative path starts from `directory`.
    pub(super) fn load(&self, directory: &Path) -> Result<EnvoyConfig, String> {
        let mut config = EnvoyConfig { section: self.clone(), ..EnvoyConfig::default() };
        let Some(configs) = &self.configs else { return Ok(config) };
        let path = directory.join(configs);
        let files = if path.is_dir() { config.list_folder(path)? } else { vec![path] };
        for path in files {
            let text = fs::read_to_string(&path).map_err(|error| unreadable(&path, &error))?;
            Reader::new(&mut config, &path, &text).read()?;
            config.files.push(path);
        }
        Ok(config)
    }
}

impl EnvoyConfig {
    /// The domain of this name, if a file describes it.
    pub fn domain(&self, name: &[u8]) -> Option<&Domain> {
        self.domains.get(name)
    }

    /// The folder's YAML files, by name. Hidden entries, such as a ConfigMap's `..data`, don't count.
    fn list_folder(&mut self, folder: PathBuf) -> Result<Vec<PathBuf>, String> {
        let mut entries = fs::read_dir(&folder)
            .and_then(|entries| {
                entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>()
            })
            .map_err(|error| unreadable(&folder, &error))?;
        entries.retain(|path| {
            !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
        });
        entries.sort();
        let (files, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(|path| {
            let extension = path.extension().unwrap_or_default();
            extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
        });
        if files.is_empty() {
            return Err(format!("{} holds no .yaml or .yml file", folder.display()));
        }
        let skipped =
            |path: &PathBuf| format!("{} is not read: it is no .yaml or .yml file", path.display());
        self.warnings.extend(others.iter().map(skipped));
        self.files.push(folder);
        Ok(files)
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> String {
    format!("cannot read {}: {error}", path.display())
}

#[cfg(test)]
mod tests;
