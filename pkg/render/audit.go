package render

import (
	"slices"

	"keelson.dev/keelson/pkg/config"
)

// ownAudit says which parts of auditing the API server's extra arguments replace.
// Keelson's limits go with its log, since on the user's log they would delete what the user keeps.
func ownAudit(extraArgs []string) (policy, log bool) {
	given := func(flag string) bool {
		return slices.ContainsFunc(extraArgs, func(arg string) bool { return config.FlagName(arg) == flag })
	}
	policy = given("audit-policy-file")
	// A policy that was written for a webhook may record bodies that do not belong on a disk.
	return policy, given("audit-log-path") || policy && given("audit-webhook-config-file")
}
