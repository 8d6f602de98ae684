package cri

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"keelson.dev/keelson/internal/layout"
)

// oldContainerd answers as containerd 1.7 does: with no RuntimeConfig.
type oldContainerd struct {
	runtimeapi.UnimplementedRuntimeServiceServer
}

func (oldContainerd) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{RuntimeName: "containerd", RuntimeVersion: "1.7.24"}, nil
}

func (oldContainerd) Status(context.Context, *runtimeapi.StatusRequest) (*runtimeapi.StatusResponse, error) {
	return &runtimeapi.StatusResponse{Info: map[string]string{"config": `{"sandboxImage": "pause:3.8", "cni": {"binDir": "/usr/lib/cni"},
		"containerd": {"defaultRuntimeName": "runc", "runtimes": {"runc": {"options": {"SystemdCgroup": true}}}}}`}}, nil
}

func (oldContainerd) ListPodSandbox(context.Context, *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	return &runtimeapi.ListPodSandboxResponse{Items: []*runtimeapi.PodSandbox{
		{Id: "old", CreatedAt: 1, State: runtimeapi.PodSandboxState_SANDBOX_NOTREADY},
		{Id: "new", CreatedAt: 2},
	}}, nil
}

func (oldContainerd) ListContainers(context.Context, *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	return &runtimeapi.ListContainersResponse{Containers: []*runtimeapi.Container{
		{Id: "first", PodSandboxId: "new", Metadata: &runtimeapi.ContainerMetadata{Name: "etcd"}, State: runtimeapi.ContainerState_CONTAINER_EXITED},
		{Id: "second", PodSandboxId: "new", Metadata: &runtimeapi.ContainerMetadata{Name: "etcd", Attempt: 1}, State: runtimeapi.ContainerState_CONTAINER_RUNNING},
	}}, nil
}

// dial returns a client of a socket on which register's services answer, or nothing if it is nil.
func dial(t *testing.T, register func(*grpc.Server)) *Client {
	socket := filepath.Join(t.TempDir(), "s")
	if register != nil {
		listener, err := net.Listen("unix", socket)
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer()
		register(server)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
	}
	client, err := Dial("unix://" + socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestInfoAndPods(t *testing.T) {
	client := dial(t, func(s *grpc.Server) { runtimeapi.RegisterRuntimeServiceServer(s, oldContainerd{}) })
	want := Info{Name: "containerd", Version: "1.7.24", CgroupDriver: CgroupSystemd, SandboxImage: "pause:3.8", CNIBinDirs: []string{"/usr/lib/cni"}}
	if info, err := client.Info(t.Context()); err != nil || !reflect.DeepEqual(info, want) {
		t.Errorf("Info = %+v, %v", info, err)
	}
	pods, err := client.Pods(t.Context())
	if err != nil || len(pods) != 2 {
		t.Fatalf("Pods = %+v, %v", pods, err)
	}
	if etcd, _ := pods[0].Container("etcd"); etcd.ID != "second" || !pods[0].Running() || pods[1].Ready {
		t.Errorf("the newest sandbox and attempt do not come first: %+v", pods)
	}
}

func TestDownIsNotDisabled(t *testing.T) {
	if _, err := dial(t, nil).Info(t.Context()); !errors.Is(err, ErrDown) {
		t.Errorf("with no socket: %v", err)
	}
	if _, err := dial(t, func(*grpc.Server) {}).Info(t.Context()); !errors.Is(err, ErrNoCRI) {
		t.Errorf("with no CRI: %v", err)
	}
}

func TestLastLines(t *testing.T) {
	root := layout.Root(t.TempDir())
	log := strings.Repeat("T stdout F filler\n", logTail/10) + "T stderr P unknown \nT stdout F between\nT stderr F flag\nT stderr P cut sho"
	if err := os.WriteFile(root.Path("0.log"), []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	if lines, err := LastLines(root, "/0.log", 3); err != nil || !slices.Equal(lines, []string{"between", "unknown flag", "cut sho"}) {
		t.Errorf("LastLines = %q, %v", lines, err)
	}
}
