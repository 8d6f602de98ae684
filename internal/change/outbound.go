package change

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/internal/outboundconfig"
	"keelson.dev/keelson/internal/outboundnode"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

const (
	// parallelRestarts bounds how many nodes restart containerd or the kubelet at once.
	parallelRestarts = 16
	// outboundPatience outlasts a new Role's way to every API server, and a hand-over.
	outboundPatience = 30 * time.Second
)

// outboundChange is what the registry's and the proxy's settings need.
type outboundChange struct {
	// writes come before all others, and the nodes take them before any rollout can need an image.
	writes []write
	give   []string
	// take names the nodes that lose their settings, once the configuration without them is stored.
	take []string
	// lostLogin says that a Secret is missing, for which no node is waited for.
	lostLogin bool
}

// planOutbound looks at the cluster too, since a failed apply leaves objects behind.
func (p *Plan) planOutbound(running *config.Cluster, secrets []corev1.Secret, configMaps []corev1.ConfigMap, cluster status.Cluster) {
	p.planLogins(running, secrets)
	p.writes = slices.DeleteFunc(p.writes, func(w write) bool {
		early := w.File == render.OutboundFile || w.File == render.OutboundSecretsFile
		if early {
			p.outbound.writes = append(p.outbound.writes, w)
		}
		return early
	})
	var nodes []string
	for _, node := range cluster.Nodes {
		if !cluster.IsOff(node.Name) {
			nodes = append(nodes, node.Name)
		}
	}
	was, now := outboundconfig.Of(running.Stored()), outboundconfig.Of(p.config.Stored())
	published := slices.ContainsFunc(configMaps, func(c corev1.ConfigMap) bool {
		return c.Name == outbound.ConfigMapName && slices.ContainsFunc(c.ManagedFields, isOurs)
	})
	switch {
	case p.outbound.lostLogin:
		return
	case !now.IsZero() && (len(p.outbound.writes) > 0 || !reflect.DeepEqual(was, now) || !slices.Equal(storedLogins(running), storedLogins(p.config))):
		p.outbound.give = nodes
	case now.IsZero() && (published || !was.IsZero()):
		p.outbound.take = nodes
		// The ConfigMap goes last, since it is how the next apply knows of the others.
		p.discard(file{"RoleBinding", outbound.RoleName}, file{"Role", outbound.RoleName}, file{"ConfigMap", outbound.ConfigMapName})
	default:
		return
	}
	p.note("each node restarts containerd if the proxy or a CA changes, and the kubelet if the registry's credentials do; containers keep running")
}

func storedLogins(cfg *config.Cluster) []outboundconfig.Secret {
	return outboundconfig.Secrets(cfg.Stored())
}

// planLogins checks the credentials that are given only by digest, and finds the Secrets that nothing will use.
func (p *Plan) planLogins(running *config.Cluster, secrets []corev1.Secret) {
	wanted := outboundconfig.Secrets(p.config)
	for _, secret := range secrets {
		needed := slices.ContainsFunc(wanted, func(w outboundconfig.Secret) bool { return w.Name == secret.Name })
		if (secret.Name == outbound.RegistrySecret || secret.Name == outbound.ProxySecret) && !needed && slices.ContainsFunc(secret.ManagedFields, isOurs) {
			p.discard(file{"Secret", secret.Name})
		}
	}
	for _, w := range wanted {
		if w.Digest == "" || slices.ContainsFunc(secrets, func(s corev1.Secret) bool {
			return s.Name == w.Name && baton.Digest(s.Data[outbound.LoginKey]) == w.Digest
		}) {
			continue
		}
		isStored := slices.Contains(storedLogins(running), w)
		p.outbound.lostLogin = p.outbound.lostLogin || isStored
		p.lacksSecret(isStored, "%s: no Secret holds them with that digest; give their text in content or from", w.Field)
	}
}

// giveOutbound publishes the settings, and waits until the nodes have them. One that is down follows when it is back.
func (c *Client) giveOutbound(ctx context.Context, p *Plan) error {
	if err := c.writeUnlessOvertaken(ctx, p, p.outbound.writes); err != nil {
		return err
	}
	return c.awaitOutbound(ctx, p.outbound.give, outboundconfig.Of(p.config))
}

func (c *Client) awaitOutbound(ctx context.Context, nodes []string, wanted outbound.Settings) error {
	errs := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(parallelRestarts)
	for i, node := range nodes {
		group.Go(func() error {
			errs[i] = c.awaitOutboundOn(ctx, node, outboundnode.Digest(wanted))
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(errs...)
}

func (c *Client) awaitOutboundOn(ctx context.Context, node, digest string) error {
	var refusedSince time.Time
	for id, waitingFor := rand.Text(), "its checkpointer"; ; {
		var verdict outboundnode.Verdict
		output, err := c.ask(ctx, node, outboundnode.Subcommand, id)
		if err == nil {
			err = json.Unmarshal(output, &verdict)
		}
		switch {
		case err != nil:
			// The way to the node leads through what is being restarted.
			if ctx.Err() == nil {
				waitingFor = "an answer: " + err.Error()
			}
		case verdict.ID != id:
			waitingFor = "it to take the settings"
		case verdict.Digest == digest:
			return nil
		case refusedSince.IsZero():
			id, refusedSince = rand.Text(), time.Now()
		case time.Since(refusedSince) < outboundPatience:
			id = rand.Text()
		default:
			return fmt.Errorf("%s cannot take the settings of images and httpProxy: %s", node, cmp.Or(verdict.Error, "it finds others in ConfigMap "+outbound.ConfigMapName))
		}
		if err := c.pauseFor(ctx, node, waitingFor); err != nil {
			return err
		}
	}
}
