package supervisor

import (
	"os"
	"slices"

	"keelson.dev/keelson/internal/layout"
)

const auditFlag = "--audit-log-path="

// divertAudit sends Keelson's audit log to the container's own log if its file cannot be opened, which would keep
// the API server from starting. A user who has named another file, or asked for strictness, has made that choice.
func divertAudit(root layout.Root, command []string) (_ []string, why error) {
	i := slices.Index(command, auditFlag+layout.AuditLog)
	if i < 0 || slices.Contains(command, "--audit-log-mode=blocking-strict") {
		return command, nil
	}
	file, err := os.OpenFile(root.Path(layout.AuditLog), os.O_CREATE|os.O_APPEND|os.O_RDWR, 0o600)
	if err == nil {
		_ = file.Close()
		return command, nil
	}
	command = slices.Clone(command)
	command[i] = auditFlag + "-"
	return command, err
}
