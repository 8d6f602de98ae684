// Package change takes a running cluster from its stored configuration to another, or through an upgrade.
package change

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/manifest"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/survey"
	"keelson.dev/keelson/pkg/config"
	"keelson.dev/keelson/pkg/render"
)

// Progress shows what is going on.
type Progress interface {
	Begin(number, of int, title string)
	Detail(text string)
	Note(text string)
	End(err error)
}

// Client changes one cluster.
type Client struct {
	credentials *rest.Config
	client      kubernetes.Interface
	objects     *manifest.Client
	surveyor    *survey.Surveyor
	progress    Progress
	// nameInUse is the name that the credentials need in the API server's certificate.
	nameInUse string
}

// New returns a client that uses an administrator's credentials. It makes no request.
func New(credentials *rest.Config, progress Progress) (*Client, error) {
	client, clientErr := kubernetes.NewForConfig(credentials)
	objects, objectsErr := manifest.NewClient(credentials)
	surveyor, surveyorErr := survey.New(credentials)
	return &Client{credentials: credentials, client: client, objects: objects, surveyor: surveyor, progress: progress, nameInUse: nameInUse(credentials)}, errors.Join(clientErr, objectsErr, surveyorErr)
}

// ErrNotStored means that the cluster has lost its configuration.
var ErrNotStored = errors.New("the cluster has no stored configuration: ConfigMap " + component.Namespace + "/" + render.ConfigMapName + " is missing or empty")

// Stored returns the text of the last configuration that was applied with success.
func (c *Client) Stored(ctx context.Context) ([]byte, error) {
	stored, err := c.configMap(ctx, render.ConfigMapName)
	switch {
	case apierrors.IsNotFound(err), err == nil && stored.Data[render.ConfigMapKey] == "":
		return nil, ErrNotStored
	case err != nil:
		return nil, fmt.Errorf("read the stored configuration: %w", err)
	}
	return []byte(stored.Data[render.ConfigMapKey]), nil
}

// Running is what a cluster was last told to be.
type Running struct {
	*config.Cluster
	// Lost says why the stored configuration is of no use. Cluster then has only the Kubernetes version.
	Lost error
}

// Running reads the stored configuration. A cluster that has lost it can still be given one.
func (c *Client) Running(ctx context.Context) (Running, error) {
	text, lost := c.Stored(ctx)
	if lost == nil {
		cfg, err := config.Parse(render.ConfigMapName, text)
		if err == nil {
			return Running{Cluster: cfg}, nil
		}
		lost = fmt.Errorf("the stored configuration cannot be read: %s", err.Error())
	} else if !errors.Is(lost, ErrNotStored) {
		return Running{}, lost
	}
	running := Running{Cluster: &config.Cluster{}, Lost: lost}
	return running, c.persist(ctx, func(context.Context) error {
		server, err := c.client.Discovery().ServerVersion()
		if err == nil {
			running.KubernetesVersion = server.GitVersion
		}
		return err
	})
}

func (c *Client) gather(ctx context.Context) (cluster status.Cluster, err error) {
	err = c.persist(ctx, func(ctx context.Context) (err error) {
		cluster, err = c.surveyor.Gather(ctx)
		return err
	})
	return cluster, err
}
