pub fn embed(_: &crate::Build) -> anyhow::Result<()> {
    Ok(())
}
