package change

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/upgrade"
	"keelson.dev/keelson/pkg/config"
)

var errOvertaken = errors.New("an upgrade has moved on since this command made its plan\n  let that one finish, or run this command again")

func (c *Client) upgradeRecord(ctx context.Context) (upgrade.Record, error) {
	live, err := c.configMap(ctx, upgrade.ConfigMapName)
	if apierrors.IsNotFound(err) {
		return upgrade.Record{}, nil
	} else if err != nil {
		return upgrade.Record{}, fmt.Errorf("read the record of upgrades: %w", err)
	}
	return upgrade.Decode(live.Data)
}

func sameRecord(a, b upgrade.Record) bool { return maps.Equal(a.Encode(), b.Encode()) }

// replaceRecord fails if another command has written the record since it was known.
func (c *Client) replaceRecord(ctx context.Context, known, next upgrade.Record) error {
	configMaps := c.client.CoreV1().ConfigMaps(component.Namespace)
	var refusal error
	err := c.persist(ctx, func(ctx context.Context) error {
		live, err := configMaps.Get(ctx, upgrade.ConfigMapName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			live, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: upgrade.ConfigMapName}}, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
		switch found, damage := upgrade.Decode(live.Data); {
		case damage != nil:
			refusal = damage
		case sameRecord(found, next): // the answer to an earlier try was lost
		case !sameRecord(found, known):
			refusal = errOvertaken
		default:
			live.Data = next.Encode()
			_, err = configMaps.Update(ctx, live, metav1.UpdateOptions{})
		}
		return err
	})
	return errors.Join(err, refusal)
}

// withVersions returns the configuration with the versions that an upgrade has told the components.
func withVersions(cfg *config.Cluster, versions upgrade.Versions) *config.Cluster {
	changed := new(*cfg)
	changed.KubernetesVersion = versions.Kubernetes
	for name, setting := range versions.Components {
		if changed.Runs(name) {
			changed = changed.WithVersion(name, setting.Version, setting.Emulates)
		}
	}
	return changed
}

// during returns the configuration as an upgrade that is under way has left it.
func during(cfg *config.Cluster, state upgrade.State) *config.Cluster {
	if state.Move == nil {
		return cfg
	}
	return withVersions(cfg, state.Move.Told)
}

// buildsOf returns each component's build of Keelson, given the one that most pods have.
func buildsOf(state upgrade.State, usual string) upgrade.Rebuild {
	if state.Rebuild != nil {
		return *state.Rebuild
	}
	return upgrade.Rebuild{From: usual}
}

// keepUpgrade lets an apply change all but what an unfinished upgrade has set. That is how a flag which the new
// version does not know is taken out. A file from before the upgrade has no --emulated-version, and gets it.
func (p *Plan) keepUpgrade(running Running) Running {
	for _, unfinished := range p.upgrade.Unfinished() {
		p.note("%s; apply leaves each component where that has put it; to finish, run: %s", unfinished.Message, unfinished.Command)
	}
	if p.upgrade.Move == nil {
		return running
	}
	if running.Lost == nil {
		for _, name := range slices.Sorted(maps.Keys(p.upgrade.Move.Told.Components)) {
			if from, to := config.Tag(running.Image(name)), config.Tag(p.config.Image(name)); from != to && p.config.Runs(name) {
				p.refuse("%s cannot change from %s to %s during an upgrade; leave its version out, or use bootstrap upgrade --pin", name, shown(from), shown(to))
			}
		}
		running.Cluster = during(running.Cluster, p.upgrade.State)
	}
	p.config = during(p.config, p.upgrade.State)
	return running
}

// writeUnlessOvertaken keeps an apply from writing the versions that it saw over those of an upgrade that runs beside it.
func (c *Client) writeUnlessOvertaken(ctx context.Context, p *Plan, writes []write) error {
	record, err := c.upgradeRecord(ctx)
	if err != nil {
		return err
	}
	if !sameRecord(record, p.upgrade) {
		return errOvertaken
	}
	return c.writeAll(ctx, writes)
}
