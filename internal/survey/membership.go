package survey

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/turn"
)

// readMembership reads the roster, the turns and the nodes' records. The controller makes the first two again if they are gone.
func (s *Surveyor) readMembership(ctx context.Context, c *status.Cluster) error {
	damaged := func(err error, node, remedy string) {
		if err != nil {
			c.Damaged = append(c.Damaged, status.Problem{Node: node, Message: err.Error(), Remedy: remedy})
		}
	}
	servers, serversErr := s.configMap(ctx, roster.ConfigMapName)
	if serversErr == nil {
		var err error
		c.Servers, err = roster.Decode(servers)
		damaged(err, "", "")
		c.Recovery = roster.RecoveryOf(servers)
	}
	turns, turnsErr := s.configMap(ctx, turn.ConfigMapName)
	if turnsErr == nil {
		var err error
		c.Turns, err = turn.Decode(turns)
		damaged(err, "", "kubectl -n "+component.Namespace+" delete configmap "+turn.ConfigMapName)
	}
	records, err := s.client.CoreV1().ConfigMaps(admission.RecordNamespace).List(ctx, metav1.ListOptions{})
	if err = errors.Join(err, unlessAbsent(serversErr), unlessAbsent(turnsErr)); err != nil {
		return err
	}
	for _, configMap := range records.Items {
		if admission.IsRecord(&configMap) {
			record, err := admission.DecodeRecord(&configMap)
			c.Records = append(c.Records, record)
			if !record.Remove {
				damaged(err, record.Name, "")
			}
		}
	}
	return nil
}

func unlessAbsent(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
