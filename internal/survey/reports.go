package survey

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
	"keelson.dev/keelson/internal/status"
)

const (
	parallelNodes = 64
	reportTimeout = 8 * time.Second
	// briefTimeout is for a node that is not ready. It outlasts a report that waits for a dead etcd member.
	briefTimeout = 4 * time.Second
)

// Reports asks the named nodes, all at once.
func (s *Surveyor) Reports(ctx context.Context, c status.Cluster, names []string) map[string]status.Answer {
	answers := map[string]status.Answer{}
	var mutex sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(parallelNodes)
	for _, name := range names {
		asking.Go(func() error {
			report, err := s.report(ctx, name, c)
			if err != nil && s.isLocal(name) {
				// A webhook or a deleted Node can bar the way through the API to the very machine that asks.
				if local, localErr := (inspect.Node{}).Report(ctx); localErr == nil {
					report, err = local, nil
				}
			}
			mutex.Lock()
			defer mutex.Unlock()
			answers[name] = status.Answer{Report: report, Err: err}
			return nil
		})
	}
	_ = asking.Wait()
	return answers
}

// isLocal reports whether this machine is the node of that name, in the surveyed cluster.
func (s *Surveyor) isLocal(name string) bool {
	if values, err := nodestate.NodeFile("").Read(); err != nil || values.Name != name {
		return false
	}
	authority, err := os.ReadFile(layout.PKI + "/ca.crt")
	trusted := s.config.CAData
	if s.config.CAFile != "" {
		trusted, _ = os.ReadFile(s.config.CAFile)
	}
	return err == nil && len(authority) > 0 && bytes.Contains(trusted, authority)
}

func (s *Surveyor) report(ctx context.Context, node string, c status.Cluster) (inspect.Report, error) {
	var report inspect.Report
	timeout := reportTimeout
	if !kube.IsReady(c.Node(node)) {
		timeout = briefTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	output, err := s.Ask(ctx, node, c.Pods, "report")
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	if err == nil && report.Version != inspect.FormatVersion {
		err = fmt.Errorf("its report has format version %d, and this build reads version %d", report.Version, inspect.FormatVersion)
	}
	return report, err
}

// Ask runs a subcommand in one of a node's checkpointer pods, the parent or a checkpoint, and returns its output.
func (s *Surveyor) Ask(ctx context.Context, node string, pods []corev1.Pod, subcommand ...string) ([]byte, error) {
	err := errors.New("no checkpointer runs there")
	for _, pod := range pods {
		name, isParent := checkpoint.ComponentOf(&pod)
		ours := isParent && name == component.Checkpointer || pod.Labels[checkpoint.ComponentLabel] == string(component.Checkpointer)
		main := checkpoint.MainContainer(component.Checkpointer, &pod.Spec)
		if !ours || main == nil || pod.Spec.NodeName != node || pod.Status.Phase != corev1.PodRunning {
			continue
		}
		command := append([]string{"/usr/local/bin/checkpointer"}, subcommand...)
		for _, arg := range main.Args {
			if strings.HasPrefix(arg, "--host-root=") || strings.HasPrefix(arg, "--container-runtime-endpoint=") {
				command = append(command, arg)
			}
		}
		var output bytes.Buffer
		if err = s.exec(ctx, pod.Name, command, &output); err == nil {
			return output.Bytes(), nil
		} else if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

func (s *Surveyor) exec(ctx context.Context, pod string, command []string, output io.Writer) error {
	url := s.client.CoreV1().RESTClient().Post().Namespace(component.Namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: string(component.Checkpointer), Command: command, Stdout: true, Stderr: true}, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewWebSocketExecutor(s.config, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	var complaints bytes.Buffer
	if err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: output, Stderr: &complaints}); err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("pod %s did not answer: %w", pod, err)
		}
		return errors.New(strings.TrimSpace(fmt.Sprintf("pod %s: %v %s", pod, err, complaints.String())))
	}
	return nil
}
