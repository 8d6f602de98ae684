// Package courier brings images and programs to a node through the API, whatever build the node runs.
// It needs nothing there but a kubelet, one image, and the host's own sh, coreutils and ctr.
package courier

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/exec"

	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/podexec"
	"keelson.dev/keelson/internal/wake"
)

const (
	pace          = 250 * time.Millisecond
	startPatience = 2 * time.Minute
	leavePatience = 10 * time.Second
	// outage outlasts any hand-over, and doubt the refusals of an API server that has only just started.
	outage = 90 * time.Second
	doubt  = 10 * time.Second
)

// Courier visits one cluster's nodes, with an administrator's credentials.
type Courier struct {
	Config *rest.Config
	Client kubernetes.Interface
}

// Address is a node, and an image that it has.
type Address struct{ Node, Architecture, Image string }

// visit is a running pod.
type visit struct {
	Courier
	pod string
}

// verdict is a failure that another visit would not cure.
type verdict struct{ error }

// visit begins again if a hand-over breaks its connection, as one may when an upgrade is resumed.
func (c Courier) visit(ctx context.Context, to Address, work func(visit) error) error {
	pod, err := podFor(to.Node, to.Architecture, to.Image)
	if err != nil {
		return err
	}
	var brokeAt time.Time
	for {
		err := c.visitOnce(ctx, pod, work)
		if brokeAt.IsZero() {
			brokeAt = time.Now()
		}
		refused := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
		if err == nil || errors.As(err, &verdict{}) || time.Since(brokeAt) >= outage || refused && time.Since(brokeAt) >= doubt || !wake.Pause(ctx, 8*pace) {
			return err
		}
	}
}

func (c Courier) visitOnce(ctx context.Context, pod *corev1.Pod, work func(visit) error) (err error) {
	node := pod.Spec.NodeName
	// One that an interrupted command left may still be at work.
	if err := c.dismiss(ctx, node); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavePatience)
		defer cancel()
		_ = c.dismiss(ctx, node) // it ends by itself otherwise
	}()
	if pod, err = c.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create a pod there: %w", err)
	}
	v := visit{c, pod.Name}
	if err := v.arrive(ctx); err != nil {
		return verdict{err}
	}
	return work(v)
}

func (c Courier) dismiss(ctx context.Context, node string) error {
	return c.Client.CoreV1().Pods(component.Namespace).DeleteCollection(ctx, metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: component.Label + "=" + Name, FieldSelector: "spec.nodeName=" + node})
}

func (v visit) arrive(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	state := "the kubelet has not taken it up"
	for wake.Pause(waiting, pace) {
		pod, err := v.Client.CoreV1().Pods(component.Namespace).Get(waiting, v.pod, metav1.GetOptions{})
		if err != nil {
			continue
		}
		if pod.Status.Phase == corev1.PodRunning {
			return nil
		}
		for _, container := range pod.Status.ContainerStatuses {
			if ended := container.State.Terminated; ended != nil {
				return fmt.Errorf("pod %s could not run the host's chroot and sleep: %s %s", v.pod, ended.Reason, strings.TrimSpace(ended.Message))
			} else if why := container.State.Waiting; why != nil {
				state = strings.TrimSpace(why.Reason + " " + why.Message)
			}
		}
		if pod.Status.Phase == corev1.PodFailed {
			return fmt.Errorf("the kubelet turned pod %s down: %s %s", v.pod, pod.Status.Reason, pod.Status.Message)
		}
	}
	return fmt.Errorf("pod %[1]s did not start: %[2]s\n  see why: kubectl -n %[3]s get events --field-selector involvedObject.name=%[1]s", v.pod, state, component.Namespace)
}

// run returns the command's output, of which there must be some when it is done. The input may be nil.
func (v visit) run(ctx context.Context, input io.Reader, command ...string) (string, error) {
	var output bytes.Buffer
	complaints, err := podexec.Command{Pod: v.pod, Container: Name, Args: command, Input: input, Output: &output}.Run(ctx, v.Client, v.Config)
	switch exit, exited := errors.AsType[exec.CodeExitError](err); {
	case exited:
		return "", verdict{errors.New(cmp.Or(complaints, exit.Error()))}
	case err != nil:
		return "", err
	case output.Len() == 0:
		return "", errors.New("the connection ended before the command did")
	}
	return strings.TrimSpace(output.String()), nil
}

// script runs the host's shell, which stops at the first error.
func (v visit) script(ctx context.Context, input io.Reader, text string, args ...string) (string, error) {
	return v.run(ctx, input, inHost(append([]string{"sh", "-ec", text, "courier"}, args...)...)...)
}
