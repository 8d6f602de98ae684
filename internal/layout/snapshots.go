package layout

// Snapshots holds those that an upgrade takes when the cluster has no destination. They are not encrypted.
const Snapshots = Lib + "/upgrade-snapshots"
