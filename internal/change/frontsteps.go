package change

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/wake"
)

// recordsLimit outlasts a change of the controller's leader.
const recordsLimit = 20 * time.Second

// addNames comes before the configuration is stored, so that no kubeconfig or join command names what is not served.
func (c *Client) addNames(ctx context.Context, f *front) error {
	if err := c.hold(ctx, f.held); err != nil {
		return err
	}
	return c.awaitNodes(ctx, onServers, f.awaitsAdding)
}

// moveWorkers comes after it, since the controller may be the one who makes the endpoint's records.
func (c *Client) moveWorkers(ctx context.Context, f *front) error {
	err := c.awaitPublished(ctx, f.wanted)
	if err == nil {
		err = c.awaitNodes(ctx, onWorkers, f.awaitsMove)
	}
	return afterStoring(err)
}

func (c *Client) settleNames(ctx context.Context, f *front) error {
	// Until then the new names are served only because they are held.
	err := c.awaitPublished(ctx, f.wanted)
	if err == nil && f.recorded != "" {
		err = c.awaitRecords(ctx, f)
	}
	if err == nil {
		err = c.hold(ctx, f.kept)
	}
	if err == nil {
		err = c.awaitNodes(ctx, onServers, f.awaitsSettling)
	}
	return afterStoring(err)
}

func (c *Client) hold(ctx context.Context, names []string) error {
	configMaps := c.client.CoreV1().ConfigMaps(component.Namespace)
	return c.persist(ctx, func(ctx context.Context) error {
		configMap, err := configMaps.Get(ctx, admission.InfoName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		before := maps.Clone(configMap.Annotations)
		if admission.HoldNames(configMap, names); !maps.Equal(before, configMap.Annotations) {
			_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{FieldManager: manifest.FieldManager})
		}
		return err
	})
}

func (c *Client) awaitPublished(ctx context.Context, wanted admission.Info) error {
	return c.await(ctx, func() (string, error) {
		configMap, err := c.configMap(ctx, admission.InfoName)
		if err != nil {
			return "", err
		}
		if told, err := admission.DecodeInfo(configMap); err != nil || !sameFront(told, wanted) {
			return "keelson-controller to publish the configuration", nil
		}
		return "", nil
	})
}

// awaitRecords keeps old names while the new one leads nowhere. If no name is to go, it only warns.
func (c *Client) awaitRecords(ctx context.Context, f *front) error {
	began, leaving := time.Now(), except(f.held, f.kept, f.wanted.SharedNames)
	return c.await(ctx, func() (string, error) {
		stored, err := c.configMap(ctx, dnsrecords.ReportName)
		if apierrors.IsNotFound(err) {
			stored = new(corev1.ConfigMap)
		} else if err != nil {
			return "", err
		}
		report, _ := dnsrecords.Decode[dnsrecords.Report](stored.Data[dnsrecords.ReportKey]) // the controller has yet to write it
		waitingFor := awaitsRecords(report, f.recorded)
		if waitingFor != "" && len(leaving) == 0 && time.Since(began) >= recordsLimit {
			c.progress.Note("warning: not waiting any longer for " + waitingFor)
			return "", nil
		}
		return waitingFor, nil
	})
}

func awaitsRecords(report dnsrecords.Report, name string) string {
	if report.HasRecords(name) {
		return ""
	}
	return strings.Join(append([]string{"keelson-controller to make the DNS records of " + name}, report.Troubles...), ": ")
}

// nodeKind is the nodes that a step concerns. No other can hold it up.
type nodeKind bool

const onServers, onWorkers nodeKind = true, false

// awaitNodes passes over a node only once it is known to be down. It follows by itself when it is back.
func (c *Client) awaitNodes(ctx context.Context, of nodeKind, awaits func(inspect.Report) string) error {
	return c.await(ctx, func() (string, error) {
		cluster, err := c.gather(ctx)
		if err != nil {
			return "", err
		}
		for _, name := range cluster.Names() {
			switch answer := cluster.Answers[name]; {
			case nodeKind(roster.Find(cluster.Servers, name) != nil) != of:
			case cluster.IsOff(name), answer.Err != nil && cluster.Node(name) == nil:
			case answer.Err != nil:
				return fmt.Sprintf("node %s: an answer: %v", name, answer.Err), nil
			case answer.Report.Front == nil:
			case awaits(answer.Report) != "":
				return fmt.Sprintf("node %s: %s", name, awaits(answer.Report)), nil
			}
		}
		return "", nil
	})
}

func (c *Client) await(ctx context.Context, look func() (waitingFor string, err error)) error {
	for last := "the API"; ; {
		waitingFor, err := look()
		switch {
		case err == nil && waitingFor == "":
			return nil
		case ctx.Err() != nil:
		case err != nil:
			return err
		default:
			last = waitingFor
			c.progress.Detail("waiting for " + last)
		}
		if !wake.Pause(ctx, 2*pace) {
			return fmt.Errorf("gave up waiting for %s: %w", last, ctx.Err())
		}
	}
}
