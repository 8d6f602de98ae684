package selfhost

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/roster"
)

const (
	// questionLimit bounds one question to the API, whose server may have gone silent.
	questionLimit = 5 * time.Second
	// stuckLimit is how long something that only a person can mend is given to pass by itself.
	stuckLimit = time.Minute

	askMaster = "\n  on a master, this says why: bootstrap status"
)

// standing is where a node is on the way to its role.
type standing struct {
	node    *corev1.Node
	servers []roster.Server
	values  nodestate.Node
}

// lacks names the next thing that the node needs before its role's programs can run. With stuck, waiting may not bring it.
func (s standing) lacks(asked []roster.Role, info admission.Info) (waitingFor string, stuck bool) {
	name, roles := s.values.Name, roster.RolesOf(s.node)
	entry := roster.Find(s.servers, name)
	missing := func(c component.Name) bool {
		return c != component.Events && info.Runs(roles, c) && !s.values.Runs(c)
	}
	switch problem := roster.ProgressOf(s.node).Problem; {
	case slices.ContainsFunc(component.BootPath(), func(c component.Name) bool { return info.Runs(asked, c) && !info.Runs(roles, c) }):
		return fmt.Sprintf("the Node to get the label %s\n  on a master, run: bootstrap node promote %s --role %s", asked[0].Label(), name, asked[0].Word()), true
	case len(roles) == 0 && s.values.IsServer():
		return "the node to be released as a server, since it has no role label" + askMaster, true
	case len(roles) == 0:
		return "", false
	case problem != "":
		return "the checkpointer: " + problem, true
	case entry == nil || entry.Phase == roster.Leaving:
		return "keelson-controller to list the node as a server" + askMaster, false
	case !s.values.IsServer():
		return "the cluster's keys", false
	case missing(component.Etcd):
		return "its turn to join etcd" + askMaster, false
	case slices.ContainsFunc(component.BootPath(), missing):
		return "the checkpointer to follow the node's roles", false
	}
	return "", false
}

// unserving names what the roster still expects of a server whose programs run.
func (s standing) unserving() string {
	switch entry := roster.Find(s.servers, s.values.Name); {
	case len(roster.RolesOf(s.node)) == 0:
		return ""
	case entry != nil && entry.Member != nil && !entry.Member.Voter:
		return "its etcd member to catch up and get a vote" + askMaster
	case entry == nil || entry.Phase != roster.Serving:
		return "keelson-controller to see it serve" + askMaster
	}
	return ""
}

// takeRole only watches: the controller and the checkpointer do the work, as in any promotion.
func (o *operation) takeRole(ctx context.Context, asked []roster.Role, info admission.Info) error {
	unstuck := time.Now()
	if err := o.awaitStanding(ctx, func(s standing) (string, error) {
		waitingFor, stuck := s.lacks(asked, info)
		if !stuck {
			unstuck = time.Now()
		} else if time.Since(unstuck) >= stuckLimit {
			return "", fmt.Errorf("gave up after %s, waiting for %s", stuckLimit, waitingFor)
		}
		return waitingFor, nil
	}); err != nil {
		return err
	}
	if err := o.handOverSome(ctx, slices.DeleteFunc(component.ControlPlane(), func(name component.Name) bool { return !o.node.Runs(name) })); err != nil {
		return err
	}
	if err := o.awaitStanding(ctx, func(s standing) (string, error) { return s.unserving(), nil }); err != nil {
		return err
	}
	return o.awaitEvents(ctx, info.Shape)
}

// awaitEvents waits for the node's member of the etcd for Events, which follows its main one.
func (o *operation) awaitEvents(ctx context.Context, shape roster.Shape) error {
	if !shape.Events {
		return nil
	}
	if err := o.awaitStanding(ctx, func(s standing) (string, error) {
		entry := roster.Find(s.servers, s.values.Name)
		if shape.Runs(roster.RolesOf(s.node), component.Events) && (entry == nil || entry.Events == nil || !entry.Events.Voter) {
			return "its member of the etcd for Events to get a vote" + askMaster, nil
		}
		return "", nil
	}); err != nil || !o.node.Runs(component.Events) {
		return err
	}
	return o.handOverSome(ctx, []component.Name{component.Events})
}

// awaitStanding is await with a fresh look at the Node, the roster and the node's values, which it also keeps.
func (o *operation) awaitStanding(ctx context.Context, judge func(standing) (waitingFor string, err error)) error {
	return o.await(ctx, apiPace/2, func() (_ string, err error) {
		var s standing
		if s.node, err = o.ownNode(ctx); err != nil {
			return "the API: " + err.Error(), nil
		}
		configMap, err := o.configMap(ctx, roster.ConfigMapName)
		if err == nil {
			s.servers, err = roster.Decode(configMap)
		}
		if err != nil {
			return "the list of servers: " + err.Error(), nil
		}
		if s.values, err = nodestate.NodeFile(root).Read(); err != nil {
			return "", err
		}
		o.node, o.result.Roles = s.values, nil
		for _, role := range roster.RolesOf(s.node) {
			o.result.Roles = append(o.result.Roles, string(role))
		}
		return judge(s)
	})
}

func (o *operation) ownNode(ctx context.Context) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, questionLimit)
	defer cancel()
	return o.client.CoreV1().Nodes().Get(ctx, o.node.Name, metav1.GetOptions{})
}

func (o *operation) configMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, questionLimit)
	defer cancel()
	return o.client.CoreV1().ConfigMaps(component.Namespace).Get(ctx, name, metav1.GetOptions{})
}

// published returns what the controller tells the machines that join.
func (o *operation) published(ctx context.Context) (admission.Info, error) {
	configMap, err := o.configMap(ctx, admission.InfoName)
	if err != nil {
		return admission.Info{}, err
	}
	return admission.DecodeInfo(configMap)
}
