package restore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/component"
)

// Contents is what reading all of a cluster's data found.
type Contents struct {
	Origin
	Objects int `json:"objects"`
	// Secrets counts those that were read. BehindKMS counts the objects that only a KMS plug-in can decrypt, which were not.
	Secrets   int      `json:"secrets"`
	BehindKMS int      `json:"behindKMS,omitempty"`
	Nodes     []string `json:"nodes"`
	// Images holds the image of each DaemonSet in kube-system that has a container of its own name.
	Images map[string]string `json:"images"`
	// Damaged lists the keys whose values are not objects. A Secret is never among them: that is an error.
	Damaged []string `json:"damaged,omitempty"`
}

// KeyError means that the encryption keys do not open some of the data.
type KeyError struct {
	// Count objects stay closed, of which First is one, for this Reason.
	Count  int
	First  string
	Reason error
}

func (e *KeyError) Error() string {
	return fmt.Sprintf("the encryption keys cannot decrypt %d of the cluster's objects\n  the first is %s: %v", e.Count, e.First, e.Reason)
}

// Read decrypts and decodes every object, one at a time. The error is a *KeyError if the keys are at fault.
func (s *Store) Read(ctx context.Context) (Contents, error) {
	c := Contents{Nodes: []string{}, Images: map[string]string{}}
	var closed KeyError
	err := s.source.Each(ctx, s.prefix, func(at string, value []byte) error {
		plain, _, err := s.keys.open(at, value)
		if errors.Is(err, errKMS) {
			c.BehindKMS++
			return nil
		} else if err != nil {
			if closed.Count++; closed.Count == 1 {
				closed.First, closed.Reason = at, err
			}
			return nil
		}
		object, err := decode(plain)
		if _, isSecret := object.(*corev1.Secret); strings.HasPrefix(at, s.prefix+"secrets/") && (err != nil || !isSecret) {
			return fmt.Errorf("%s is damaged: it does not hold a Secret", at)
		} else if err != nil {
			c.Damaged = append(c.Damaged, at)
			return nil
		}
		c.Objects++
		switch object := object.(type) {
		case *corev1.Secret:
			c.Secrets++
		case *corev1.Node:
			c.Nodes = append(c.Nodes, object.Name)
		case *appsv1.DaemonSet:
			for _, container := range object.Spec.Template.Spec.Containers {
				if object.Namespace == component.Namespace && container.Name == object.Name {
					c.Images[object.Name] = container.Image
				}
			}
		}
		return nil
	})
	if err == nil && closed.Count > 0 {
		err = &closed
	}
	return c, err
}
