package status

import (
	"cmp"
	"fmt"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
)

// frontWarnings are no problems: a worker that cannot reach the API at all shows as a Node that is not ready.
func frontWarnings(node string, front *inspect.Front) (warnings []Problem) {
	warn := func(format string, args ...any) {
		warnings = append(warnings, Problem{Node: node, Component: string(component.Proxy), Message: fmt.Sprintf(format, args...)})
	}
	if front == nil {
		return nil
	}
	if front.Refused != "" {
		warn("it stays with %s, since %s", cmp.Or(front.Endpoint, "the servers' own addresses"), front.Refused)
	}
	if front.Down != "" {
		warn("the endpoint %s is down for it, so it tries the servers' own addresses: %s", front.Endpoint, front.Down)
	}
	return warnings
}
