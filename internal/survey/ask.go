package survey

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/podexec"
)

var errNoCheckpointer = errors.New("no checkpointer runs there")

// Ask runs a subcommand in one of a node's checkpointer pods, the parent or a checkpoint, and returns its output.
func (s *Surveyor) Ask(ctx context.Context, node string, pods []corev1.Pod, subcommand ...string) ([]byte, error) {
	return s.Tell(ctx, node, pods, nil, subcommand...)
}

// Tell is Ask with standard input. Secrets go there, since the API server logs the arguments.
func (s *Surveyor) Tell(ctx context.Context, node string, pods []corev1.Pod, input []byte, subcommand ...string) ([]byte, error) {
	err := errNoCheckpointer
	for _, pod := range checkpointers(node, pods) {
		var stdin io.Reader
		if input != nil {
			stdin = bytes.NewReader(input)
		}
		var output bytes.Buffer
		if err = s.exec(ctx, pod, subcommand, stdin, &output); err == nil {
			return output.Bytes(), nil
		} else if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

// Stream is Tell for more than fits in memory. A stream cannot be repeated, so it tries one pod, the parent if that runs.
// The input may be nil.
func (s *Surveyor) Stream(ctx context.Context, node string, pods []corev1.Pod, input io.Reader, output io.Writer, subcommand ...string) error {
	running := checkpointers(node, pods)
	if len(running) == 0 {
		return errNoCheckpointer
	}
	return s.exec(ctx, running[0], subcommand, input, output)
}

// checkpointers returns those that run on the node, parents first.
func checkpointers(node string, pods []corev1.Pod) []*corev1.Pod {
	var parents, checkpoints []*corev1.Pod
	for i := range pods {
		pod := &pods[i]
		if pod.Spec.NodeName != node || pod.Status.Phase != corev1.PodRunning || checkpoint.MainContainer(component.Checkpointer, &pod.Spec) == nil {
			continue
		}
		if name, isParent := checkpoint.ComponentOf(pod); isParent && name == component.Checkpointer {
			parents = append(parents, pod)
		} else if pod.Labels[checkpoint.ComponentLabel] == string(component.Checkpointer) {
			checkpoints = append(checkpoints, pod)
		}
	}
	return append(parents, checkpoints...)
}

// TellController is Tell for a master's controller.
func (s *Surveyor) TellController(ctx context.Context, node string, pods []corev1.Pod, input []byte, subcommand ...string) ([]byte, error) {
	const name = string(component.Controller)
	for i := range pods {
		pod := &pods[i]
		if pod.Spec.NodeName == node && pod.Labels[component.Label] == name && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			var output bytes.Buffer
			err := s.run(ctx, pod, name, append([]string{"/usr/local/bin/controller"}, subcommand...), bytes.NewReader(input), &output)
			return output.Bytes(), err
		}
	}
	return nil, errors.New("no controller runs there")
}

func (s *Surveyor) exec(ctx context.Context, pod *corev1.Pod, subcommand []string, input io.Reader, output io.Writer) error {
	command := append([]string{"/usr/local/bin/checkpointer"}, subcommand...)
	for _, arg := range checkpoint.MainContainer(component.Checkpointer, &pod.Spec).Args {
		if strings.HasPrefix(arg, "--host-root=") || strings.HasPrefix(arg, "--container-runtime-endpoint=") {
			command = append(command, arg)
		}
	}
	return s.run(ctx, pod, string(component.Checkpointer), command, input, output)
}

func (s *Surveyor) run(ctx context.Context, pod *corev1.Pod, container string, command []string, input io.Reader, output io.Writer) error {
	complaints, err := podexec.Command{Pod: pod.Name, Container: container, Args: command, Input: input, Output: output}.Run(ctx, s.client, s.config)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("pod %s did not answer: %w", pod.Name, err)
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("pod %s: %v %s", pod.Name, err, complaints)))
}
