package status

import (
	"fmt"

	"keelson.dev/keelson/internal/roster"
)

func (c Cluster) rivalWarnings() []Problem {
	if !c.Recovery.Rival.IsValid() {
		return nil
	}
	return []Problem{{
		Message: fmt.Sprintf("the cluster from before the recovery was found in use at %s, with writes that this one lacks, and is left running; "+
			"reset the servers of the one that you do not want, and then end this warning", c.Recovery.Rival),
		Remedy: fmt.Sprintf("%s annotate configmap %s %s-", kubectl, roster.ConfigMapName, roster.RecoveryAnnotation),
	}}
}
