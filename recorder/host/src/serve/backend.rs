//! Where a store is, and how to reach it.

use std::fmt;
use std::fs;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use crate::files;
use crate::private_folder;

/// The folder in a store that has all of its objects.
const OBJECTS: &str = "v1";

#[derive(Clone, Debug)]
pub enum Location {
    Folder(PathBuf),
    S3 { bucket: String, prefix: String },
}

impl Location {
    pub fn usual() -> Result<Self> {
        let data = dirs::data_dir().context("there is no home folder; give --store DIR")?;
        Ok(Self::Folder(data.join("stackglass/store")))
    }

    pub(super) fn connect(&self, cloud_credentials: bool) -> Result<Arc<dyn ObjectStore>> {
        match self {
            Self::Folder(folder) => open_folder(folder).with_context(|| {
                format!("cannot use {self} as a store; give another with --store")
            }),
            Self::S3 { bucket, prefix } => open_bucket(bucket, prefix, cloud_credentials),
        }
    }
}

impl FromStr for Location {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once("://") {
            None => Ok(Self::Folder(text.into())),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                ensure!(!bucket.is_empty(), "name the bucket, as in s3://profiles");
                Ok(Self::S3 { bucket: bucket.into(), prefix: prefix.into() })
            }
            Some(_) => bail!("give a folder or s3://BUCKET, with the server in AWS_ENDPOINT_URL"),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(out),
            Self::S3 { bucket, prefix } => write!(out, "s3://{bucket}/{prefix}"),
        }
    }
}

fn open_folder(folder: &Path) -> Result<Arc<dyn ObjectStore>> {
    let objects = folder.join(OBJECTS);
    let new: Vec<&Path> = [folder, &objects].into_iter().filter(|path| !path.exists()).collect();
    private_folder::create(&objects)?;
    if let Some((user, group)) = files::sudo_caller() {
        new.iter().try_for_each(|path| lchown(path, Some(user), group))?;
    }
    // The files' names are ids, so other users may not even list them.
    private_folder::close_to_others(&objects).context("cannot make it private")?;
    // A folder that has other things in it, or is meant for all users as /tmp is, stays as it is.
    let is_sticky = fs::metadata(folder)?.mode() & libc::S_ISVTX != 0;
    if !is_sticky && fs::read_dir(folder).is_ok_and(|entries| entries.count() == 1) {
        // A mounted volume may be someone else's, and then shows no more than one name.
        let _ = private_folder::close_to_others(folder);
    }
    Ok(Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true)))
}

#[cfg(feature = "s3")]
fn open_bucket(
    bucket: &str,
    prefix: &str,
    cloud_credentials: bool,
) -> Result<Arc<dyn ObjectStore>> {
    use std::time::Duration;

    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
    use object_store::{ClientConfigKey, RetryConfig, prefix::PrefixStore};

    let builder = AmazonS3Builder::from_env();
    let has = |key| builder.get_config_value(&key).is_some();
    // With neither of these, the library turns to a metadata service.
    let has_credentials =
        has(Key::AccessKeyId) || has(Key::WebIdentityTokenFile) && has(Key::RoleArn);
    ensure!(
        has_credentials || cloud_credentials,
        "there are no credentials for S3: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or pass \
         --cloud-credentials to ask the cloud's metadata service for this machine's role"
    );
    // The defaults keep a client waiting for three minutes, and cut a long download short.
    let retry =
        RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(5), ..<_>::default() };
    let bucket = builder
        .with_bucket_name(bucket)
        .with_retry(retry)
        // Objects are deleted one at a time, and some stores lack the call that deletes many.
        .with_config(Key::DisableBulkDelete, "true")
        // Only an endpoint that the operator wrote with `http://` is reached without TLS.
        .with_allow_http(true)
        .with_config(Key::Client(ClientConfigKey::Timeout), "1h")
        .build()?;
    Ok(Arc::new(PrefixStore::new(bucket, prefix)))
}

#[cfg(not(feature = "s3"))]
fn open_bucket(_: &str, _: &str, _: bool) -> Result<Arc<dyn ObjectStore>> {
    bail!("this stackglass was built without S3; build it with the feature `s3`, or use a folder")
}
