package proof

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/wake"
)

const (
	daemonSetAccount = "daemon-set-controller"
	// shortestToken is the least lifetime that the API grants, in seconds.
	shortestToken = 600
	canaryPace    = 100 * time.Millisecond
)

// WayBack returns nil if the component has just done its part in replacing a DaemonSet's pod. A revision that
// cannot would make its own undoing impossible, however healthy it looks.
func (p *Prover) WayBack(ctx context.Context, name component.Name) error {
	check := map[component.Name]func(rollout, context.Context) error{
		component.APIServer:         rollout.admitsPods,
		component.ControllerManager: rollout.tendsDaemonSets,
		component.Scheduler:         rollout.considersPods,
	}[name]
	config, err := p.credentials(component.ControllerManager, route(name == component.APIServer))
	if check == nil || config == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	r, err := asDaemonSetController(ctx, config)
	if err == nil {
		err = check(r, ctx)
	}
	if err != nil && name != component.APIServer {
		// A controller may need minutes to fill its caches, and nobody waits for it. baton's deadline ends this.
		return fmt.Errorf("%w: %w", ErrNoVerdict, err)
	}
	return err
}

// rollout acts as the DaemonSet controller does, with a token that was issued just now.
type rollout struct {
	pods       corev1client.PodInterface
	daemonSets appsv1client.DaemonSetInterface
}

func asDaemonSetController(ctx context.Context, manager *rest.Config) (rollout, error) {
	core, err := corev1client.NewForConfig(manager)
	if err != nil {
		return rollout{}, err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(shortestToken))}}
	token, err := core.ServiceAccounts(component.Namespace).CreateToken(ctx, daemonSetAccount, request, metav1.CreateOptions{})
	if err != nil {
		return rollout{}, fmt.Errorf("the DaemonSet controller gets no token: %w", err)
	}
	config := rest.AnonymousClientConfig(manager)
	config.BearerToken = token.Status.Token
	if core, err = corev1client.NewForConfig(config); err != nil {
		return rollout{}, err
	}
	apps, err := appsv1client.NewForConfig(config)
	if err != nil {
		return rollout{}, err
	}
	return rollout{core.Pods(component.Namespace), apps.DaemonSets(component.Namespace)}, nil
}

// podOf returns a pod from the component's template that no selector picks and no node can take.
func (r rollout) podOf(ctx context.Context, name component.Name) (*corev1.Pod, error) {
	daemonSet, err := r.daemonSets.Get(ctx, string(name), metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("the DaemonSet controller cannot read its DaemonSets: %w", err)
	}
	pod := checkpoint.TemplatePod(daemonSet)
	pod.Labels, pod.GenerateName = nil, SecretName+"-"
	pod.Spec.NodeSelector = map[string]string{"keelson.dev/no-node": ""}
	return pod, nil
}

func (r rollout) admitsPods(ctx context.Context) error {
	pod, err := r.podOf(ctx, component.APIServer)
	if err != nil {
		return err
	}
	if _, err := r.pods.Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
		return fmt.Errorf("the DaemonSet controller cannot create the control plane's pods: %w", err)
	}
	return nil
}

// tendsDaemonSets marks a DaemonSet's status as outdated, which a working controller corrects.
func (r rollout) tendsDaemonSets(ctx context.Context) error {
	daemonSet, err := r.daemonSets.Get(ctx, string(component.ControllerManager), metav1.GetOptions{})
	if err != nil {
		return err
	}
	daemonSet.Status.ObservedGeneration = 0
	if _, err := r.daemonSets.UpdateStatus(ctx, daemonSet, metav1.UpdateOptions{}); err != nil {
		return err
	}
	for wake.Pause(ctx, canaryPace) {
		if now, err := r.daemonSets.Get(ctx, daemonSet.Name, metav1.GetOptions{}); err == nil && now.Status.ObservedGeneration > 0 {
			return nil
		}
	}
	return errors.New("its DaemonSet controller is not working")
}

// considersPods shows the scheduler a pod that fits nowhere, which a working scheduler says.
func (r rollout) considersPods(ctx context.Context) error {
	pod, err := r.podOf(ctx, component.Scheduler)
	if err != nil {
		return err
	}
	pod.Spec.SchedulerName = corev1.DefaultSchedulerName
	if pod, err = r.pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		_ = r.pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})
	}()
	for wake.Pause(ctx, canaryPace) {
		// The DaemonSet controller may list pods, but not get one.
		now, err := r.pods.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name})
		if err == nil && len(now.Items) == 1 && len(now.Items[0].Status.Conditions) > 0 {
			return nil
		}
	}
	return errors.New("it does not schedule the pods of " + corev1.DefaultSchedulerName)
}
