// Package podexec runs commands in Keelson's pods through the API, as kubectl exec does.
package podexec

import (
	"context"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"

	"keelson.dev/keelson/internal/component"
)

// Command is a program and where it runs. Input may be nil.
type Command struct {
	Pod, Container string
	Args           []string
	Input          io.Reader
	Output         io.Writer
}

// Run returns what the program wrote to its standard error.
func (c Command) Run(ctx context.Context, client kubernetes.Interface, config *rest.Config) (complaints string, _ error) {
	options := &corev1.PodExecOptions{Container: c.Container, Command: c.Args, Stdin: c.Input != nil, Stdout: true, Stderr: true}
	url := client.CoreV1().RESTClient().Post().Namespace(component.Namespace).Resource("pods").Name(c.Pod).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, url.String())
	if err != nil {
		return "", err
	}
	var stderr strings.Builder
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: c.Input, Stdout: c.Output, Stderr: &stderr})
	return strings.TrimSpace(stderr.String()), err
}
