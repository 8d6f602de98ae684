// Package keyops checks and renews a cluster's certificates, and rotates its key for Secrets, from any machine that has
// an administrator's kubeconfig. The nodes do the work, and no key comes to this machine.
package keyops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/internal/wake"
)

const (
	askTimeout    = 12 * time.Second
	parallelNodes = 64
	pace          = time.Second
	// hiccup outlasts a kubelet's restart, and the one request that an API server drops as it takes up a renewed certificate.
	hiccup = 5 * time.Second
)

// Operator works on one cluster.
type Operator struct {
	api      *kube.Failover
	progress *progress.Display
}

// New returns an operator that shows its steps on display.
func New(api *kube.Failover, display *progress.Display) *Operator {
	api.Waiting = func(err error) { display.Detail("waiting for the API: " + err.Error()) }
	return &Operator{api: api, progress: display}
}

// view is the way to the nodes, as it was at one time. It is safe for concurrent use.
type view struct {
	surveyor *survey.Surveyor
	roster   *corev1.ConfigMap
	servers  []roster.Server
	pods     []corev1.Pod
}

func (o *Operator) look(ctx context.Context) (v view, _ error) {
	err := o.api.Do(ctx, func(ctx context.Context, server kube.Server) (err error) {
		if v.roster, err = server.CoreV1().ConfigMaps(component.Namespace).Get(ctx, roster.ConfigMapName, metav1.GetOptions{}); err != nil {
			return err
		}
		pods, err := server.CoreV1().Pods(component.Namespace).List(ctx, metav1.ListOptions{})
		if err == nil {
			v.surveyor, v.pods = survey.Through(server), pods.Items
		}
		return err
	})
	if err == nil {
		v.servers, err = roster.Decode(v.roster)
	}
	if addresses, _ := roster.Endpoints(v.servers); len(addresses) > 0 {
		o.api.Learn(addresses)
	}
	return v, err
}

// refusal is a node's own answer. Any other error leaves it open whether the node has acted.
type refusal struct {
	text string
	// changed means only that the node's file is no longer the one that the request was for.
	changed bool
}

func (r *refusal) Error() string { return r.text }

func isRefusal(err error) bool { return errors.As(err, new(*refusal)) }

func (v view) ask(ctx context.Context, limit time.Duration, node string, request inspect.KeysRequest) (reply inspect.KeysReply, _ error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	request.Version = inspect.KeysVersion
	input, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	output, err := v.surveyor.Tell(ctx, node, v.pods, input, inspect.KeysCommand)
	if err == nil {
		err = json.Unmarshal(output, &reply)
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "unknown command"):
		return reply, &refusal{text: "it runs an earlier build of Keelson\n  run: bootstrap upgrade --keelson"}
	case err != nil:
		return reply, err
	case reply.Version != inspect.KeysVersion:
		return reply, &refusal{text: fmt.Sprintf("its answer has format version %d, and this build reads version %d", reply.Version, inspect.KeysVersion)}
	case reply.Error != "":
		return reply, &refusal{text: reply.Error, changed: reply.Changed}
	}
	return reply, nil
}

type answer struct {
	inspect.KeysReply
	err error
}

// askAll puts a question that changes nothing to the nodes, all at once.
func (v view) askAll(ctx context.Context, nodes []string, action inspect.KeysAction) map[string]answer {
	answers := map[string]answer{}
	var mutex sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(parallelNodes)
	for _, node := range nodes {
		asking.Go(func() error {
			var a answer
			for began := time.Now(); ; {
				a.KeysReply, a.err = v.ask(ctx, askTimeout, node, inspect.KeysRequest{Action: action})
				if a.err == nil || isRefusal(a.err) || time.Since(began) >= hiccup || !wake.Pause(ctx, pace) {
					break
				}
			}
			mutex.Lock()
			defer mutex.Unlock()
			answers[node] = a
			return nil
		})
	}
	_ = asking.Wait()
	return answers
}
