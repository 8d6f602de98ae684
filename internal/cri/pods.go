package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Pod is one sandbox. After a reboot a Kubernetes pod has several, of which at most one is ready.
type Pod struct {
	ID, Namespace, Name, UID string
	Annotations, Labels      map[string]string
	// Ready is the sandbox's state, not Kubernetes' readiness.
	Ready   bool
	Created time.Time
	// Containers has every attempt that the runtime still knows, newest first.
	Containers []Container
}

// Container is one attempt at running one of a pod's containers.
type Container struct {
	ID, Name string
	// Image is the name that the pod gave, if the runtime kept it, and the image's ID otherwise.
	Image   string
	Running bool
	// Exited is false, like Running, for a container that has yet to start.
	Exited  bool
	Attempt int
}

// ContainerStatus adds how a container ended and where its log is.
type ContainerStatus struct {
	Container
	ExitCode int
	// Reason is the runtime's word for the exit, such as OOMKilled.
	Reason, Message   string
	LogPath           string
	Started, Finished time.Time
}

// Static reports whether the kubelet took the pod from its manifest directory.
func (p Pod) Static() bool { return p.Annotations["kubernetes.io/config.source"] == "file" }

// Running reports whether the sandbox is ready and a container runs in it.
func (p Pod) Running() bool {
	return p.Ready && slices.ContainsFunc(p.Containers, func(c Container) bool { return c.Running })
}

// Container returns the newest attempt at the named container.
func (p Pod) Container(name string) (Container, bool) {
	for _, container := range p.Containers {
		if container.Name == name {
			return container, true
		}
	}
	return Container{}, false
}

// Pods lists every sandbox with its containers, newest first.
func (c *Client) Pods(ctx context.Context) ([]Pod, error) {
	sandboxes, err := c.runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	containers, err := c.runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	// Attempts come first, because the clock may have been set back between two of them.
	slices.SortFunc(containers.Containers, func(a, b *runtimeapi.Container) int {
		return cmp.Or(cmp.Compare(b.GetMetadata().GetAttempt(), a.GetMetadata().GetAttempt()), cmp.Compare(b.CreatedAt, a.CreatedAt))
	})
	bySandbox := map[string][]Container{}
	for _, item := range containers.Containers {
		bySandbox[item.PodSandboxId] = append(bySandbox[item.PodSandboxId], container(item))
	}
	pods := make([]Pod, 0, len(sandboxes.Items))
	for _, item := range sandboxes.Items {
		meta := item.GetMetadata()
		pods = append(pods, Pod{
			ID: item.Id, Namespace: meta.GetNamespace(), Name: meta.GetName(), UID: meta.GetUid(),
			Annotations: item.Annotations, Labels: item.Labels,
			Ready:      item.State == runtimeapi.PodSandboxState_SANDBOX_READY,
			Created:    moment(item.CreatedAt),
			Containers: bySandbox[item.Id],
		})
	}
	slices.SortFunc(pods, func(a, b Pod) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.ID, b.ID)) })
	return pods, nil
}

// Container returns a container's status. The error wraps ErrNotFound once the kubelet has removed it.
func (c *Client) Container(ctx context.Context, id string) (ContainerStatus, error) {
	reply, err := c.runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: id})
	if err != nil {
		return ContainerStatus{}, fmt.Errorf("container %.12s: %w", id, err)
	}
	status := reply.GetStatus()
	return ContainerStatus{
		Container: container(status),
		ExitCode:  int(status.GetExitCode()),
		Reason:    status.GetReason(), Message: status.GetMessage(),
		LogPath: status.GetLogPath(),
		Started: moment(status.GetStartedAt()), Finished: moment(status.GetFinishedAt()),
	}, nil
}

// RemovePod kills a sandbox's containers and removes it. A sandbox that is already gone is no error.
func (c *Client) RemovePod(ctx context.Context, id string) error {
	// Some runtimes remove a sandbox whose network they failed to tear down, so only the removal's error counts.
	_, _ = c.runtime.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: id})
	_, err := c.runtime.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: id})
	if err != nil && !errors.Is(err, ErrNotFound) {
		return fmt.Errorf("remove sandbox %.12s: %w", id, err)
	}
	return nil
}

// described is what CRI's two descriptions of a container share.
type described interface {
	GetId() string
	GetMetadata() *runtimeapi.ContainerMetadata
	GetImage() *runtimeapi.ImageSpec
	GetState() runtimeapi.ContainerState
}

func container(d described) Container {
	return Container{
		ID:      d.GetId(),
		Name:    d.GetMetadata().GetName(),
		Image:   cmp.Or(d.GetImage().GetUserSpecifiedImage(), d.GetImage().GetImage()),
		Running: d.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING,
		Exited:  d.GetState() == runtimeapi.ContainerState_CONTAINER_EXITED,
		Attempt: int(d.GetMetadata().GetAttempt()),
	}
}

func moment(nanoseconds int64) time.Time {
	if nanoseconds <= 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}
