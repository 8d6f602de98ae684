package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"

	"keelson.dev/keelson/internal/board"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

// keysCommand puts its errors in the reply, so that they can be told from a broken connection.
func keysCommand(ctx context.Context) *cobra.Command {
	return &cobra.Command{
		Use:   inspect.KeysCommand,
		Short: "Carry out the request on standard input, for bootstrap certs and bootstrap secrets",
		Args:  cobra.NoArgs,
		RunE: answering(func(request inspect.KeysRequest) (inspect.KeysReply, error) {
			reply, err := new(agent).answer(ctx, request)
			if reply.Version = inspect.KeysVersion; err != nil {
				reply.Error, reply.Changed = err.Error(), errors.Is(err, credentials.ErrEncryptionChanged)
			}
			return reply, nil
		}),
	}
}

func (a *agent) answer(ctx context.Context, request inspect.KeysRequest) (reply inspect.KeysReply, _ error) {
	if request.Version != inspect.KeysVersion {
		return reply, fmt.Errorf("the request has format version %d, and this node reads version %d", request.Version, inspect.KeysVersion)
	}
	values, err := nodestate.NodeFile(a.root).Read()
	if err != nil {
		return reply, err
	}
	node := inspect.Node{Root: a.root}
	switch request.Action {
	case inspect.ListCertificates:
		reply.Certificates = node.Certificates(ctx, values)
	case inspect.RenewCertificates:
		err = a.renew(ctx, values)
	case inspect.DescribeKey:
		reply.Server = node.Key(ctx, values)
	case inspect.AdvanceKey:
		err = credentials.AdvanceEncryption(a.root, request.Hash)
	case inspect.SealKey:
		reply.Sealed, err = credentials.SealEncryption(a.root, request.Hash, request.Recipient)
	case inspect.AdoptKey:
		err = credentials.AdoptEncryption(a.root, request.Hash, request.Sealed)
	case inspect.CountSecrets:
		reply.Census, err = node.Census(ctx, values, request.Hash)
	default:
		err = fmt.Errorf("this node's build cannot %s", request.Action)
	}
	return reply, err
}

// renew leaves the kubelet's restart to the checkpointer's loop, since that ends the connection to whoever asked.
func (a *agent) renew(ctx context.Context, node nodestate.Node) error {
	// Its kubeconfigs would be pointed at the proxy again, which is about to go.
	if board.Of(a.root, component.Checkpointer).IsAside() {
		return errors.New("it is being ejected, and its certificates are kubeadm's to renew\n  to finish that, run: bootstrap eject")
	}
	if node.IsServer() {
		_, err := credentials.Renew(a.root, node, time.Now())
		return err
	}
	config, err := kube.Config(a.root.Path(layout.KubeletKubeconfig))
	if err != nil {
		return err
	}
	if a.certificates, err = certificatesclient.NewForConfig(config); err != nil {
		return err
	}
	answer, err := a.askController(ctx, node)
	if err != nil {
		return err
	}
	return credentials.RenewFromAnswer(a.root, node, answer)
}
