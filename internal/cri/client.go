// Package cri is a small client of the container runtime, over CRI v1.
package cri

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Errors that callers tell apart with errors.Is.
var (
	// ErrDown means that nothing answers at the endpoint.
	ErrDown = errors.New("the container runtime does not answer")
	// ErrNoCRI means that the runtime answers, but not to CRI v1.
	ErrNoCRI = errors.New("the container runtime does not serve CRI v1")
	// ErrNotFound means that the runtime does not know the object.
	ErrNotFound = errors.New("not found")
)

// callTimeout bounds every call but a pull. It is the kubelet's own bound.
const callTimeout = 2 * time.Minute

// Client talks to one runtime. It is safe for concurrent use.
type Client struct {
	endpoint string
	conn     *grpc.ClientConn
	runtime  runtimeapi.RuntimeServiceClient
	images   runtimeapi.ImageServiceClient
}

// Dial returns a client of the runtime at unix:///path or /path.
// It connects on first use, and again whenever the runtime has restarted.
func Dial(endpoint string) (*Client, error) {
	socket := Socket(endpoint)
	if !strings.HasPrefix(socket, "/") {
		return nil, fmt.Errorf("runtime endpoint %q is not of the form unix:///path/to/socket", endpoint)
	}
	// gRPC's own back-off grows to two minutes, which would delay a boot.
	retry := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second}
	conn, err := grpc.NewClient("unix://"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 5 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16<<20)),
		grpc.WithUnaryInterceptor(intercept),
	)
	if err != nil {
		return nil, fmt.Errorf("runtime endpoint %q: %w", endpoint, err)
	}
	return &Client{
		endpoint: "unix://" + socket,
		conn:     conn,
		runtime:  runtimeapi.NewRuntimeServiceClient(conn),
		images:   runtimeapi.NewImageServiceClient(conn),
	}, nil
}

// Socket returns the path in an endpoint.
func Socket(endpoint string) string { return strings.TrimPrefix(endpoint, "unix://") }

// Endpoint returns the runtime's address as unix:///path.
func (c *Client) Endpoint() string { return c.endpoint }

// Close releases the connection.
func (c *Client) Close() error { return c.conn.Close() }

// intercept bounds a call and turns gRPC's codes into errors that a person can read.
func intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	pull := method == runtimeapi.ImageService_PullImage_FullMethodName
	if !pull {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	err := invoke(ctx, method, request, reply, conn, options...)
	if err == nil {
		return nil
	}
	message := status.Convert(err).Message()
	switch code := status.Code(err); {
	case ctx.Err() != nil:
		return fmt.Errorf("waiting for the container runtime: %w", ctx.Err())
	case pull: // the code may be the registry's
		return errors.New(message)
	case code == codes.Unavailable:
		return fmt.Errorf("%w: %s", ErrDown, message)
	case code == codes.Unimplemented:
		return fmt.Errorf("%w: %s", ErrNoCRI, message)
	case code == codes.NotFound:
		return fmt.Errorf("%w: %s", ErrNotFound, message)
	default:
		return errors.New(message)
	}
}
