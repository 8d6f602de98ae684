package selfhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/layout"
)

// askLimit outlasts a change of the controller's leader. After it, the API server may be what has gone.
const askLimit = 30 * time.Second

// admit has the key on disk before it asks, or a power cut could leave the name pinned to a key that nobody has.
func (j *joiner) admit(ctx context.Context) error {
	if j.search.Token == nil && (j.node.IsServer() || !credentials.ServingIsDue(root, j.node, time.Now())) {
		j.progress.Note("the node has been admitted before")
		return nil
	}
	made := absent(layout.NodeKey)
	first := true
	answer, err := j.ask(ctx, func(ctx context.Context) (kubernetes.Interface, error) {
		if !first {
			cluster, err := j.search.Find(ctx)
			if err != nil {
				return nil, err
			}
			j.cluster = cluster
		}
		first = false
		return j.cluster.Client, nil
	})
	if errors.As(err, new(*admission.Refusal)) {
		j.touched = unmake(made) != nil
	}
	j.answer = &answer
	return err
}

func (o *operation) ownClient(context.Context) (kubernetes.Interface, error) { return o.client, nil }

// ask has the controller record the node's name and address, and certify its key. connect is called before each attempt.
func (o *operation) ask(ctx context.Context, connect func(context.Context) (kubernetes.Interface, error)) (answer admission.Answer, err error) {
	key, err := credentials.NodeKey(root)
	if err != nil {
		return answer, err
	}
	request := admission.Request{Name: o.node.Name, Address: o.node.Address}
	if request.Hostname, err = os.Hostname(); err != nil {
		return answer, err
	}
	o.progress.Detail("waiting for keelson-controller to answer")
	err = o.await(ctx, apiPace, func() (string, error) {
		client, err := connect(ctx)
		if err != nil {
			return "", err
		}
		attempt, cancel := context.WithTimeout(ctx, askLimit)
		defer cancel()
		switch answer, err = admission.Submit(attempt, client.CertificatesV1(), request, key); {
		case errors.As(err, new(*admission.Refusal)):
			return "", fmt.Errorf("the cluster refuses node %s at %s: %w", request.Name, request.Address, err)
		case err == nil, apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
			return "", err
		case attempt.Err() != nil:
			return "keelson-controller to answer\n  on a master, run: bootstrap status", nil
		}
		return "the API: " + err.Error(), nil
	})
	return answer, err
}
