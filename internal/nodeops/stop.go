package nodeops

import (
	"context"
	"fmt"

	"keelson.dev/keelson/internal/membership"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

// Verdict says whether the cluster would go on serving without a machine. It is the JSON of `bootstrap node safe-to-stop`.
type Verdict struct {
	Node   string `json:"node"`
	Safe   bool   `json:"safe"`
	Reason string `json:"reason,omitempty"`
	Remedy string `json:"remedy,omitempty"`
	// Notes say what stopping would cost the machine itself, or its pods.
	Notes []string `json:"notes"`
}

// SafeToStop judges a machine's shutdown or reboot, and changes nothing.
func (o *Operator) SafeToStop(ctx context.Context, name string) (Verdict, error) {
	verdict := Verdict{Node: name, Notes: []string{}}
	c, err := o.find(ctx, "judge", name)
	if err != nil {
		return verdict, err
	}
	pods, err := o.workloads(ctx, name)
	if err != nil {
		return verdict, err
	}
	if len(pods) > 0 {
		verdict.Notes = append(verdict.Notes, fmt.Sprintf("it has pods that a drain would move (%d): bootstrap node drain %s", len(pods), name))
	}
	if !answers(c, name) {
		verdict.Notes = append(verdict.Notes, "it does not answer, so it is not known whether it would boot")
	}
	for _, hazard := range c.Answers[name].Report.Hazards {
		verdict.Notes = append(verdict.Notes, "it may not boot: "+hazard.Message)
	}
	if refusal := canStop(c, name); refusal != nil {
		verdict.Reason, verdict.Remedy = reasonOf(refusal), refusal.Remedy
	} else {
		verdict.Safe = true
	}
	return verdict, nil
}

// canStop also counts a hand-over on another server, which may pause that one at any moment.
func canStop(c status.Cluster, name string) *membership.Refusal {
	if refusal := membership.CanStop(c.Membership(), name); refusal != nil {
		return refusal
	}
	if turn := c.Turns.Among(c.Servers).Holder; turn != nil && turn.Node != name && answers(c, turn.Node) &&
		roster.Find(c.Servers, turn.Node) != nil && roster.Find(c.Servers, name) != nil {
		return &membership.Refusal{Node: name, Reason: fmt.Sprintf("%s on %s is changing hands; ask again when that is done", turn.Component, turn.Node)}
	}
	return nil
}
