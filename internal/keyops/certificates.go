package keyops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/kube"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/internal/wake"
	"keelson.dev/keelson/pkg/pki"
)

// renewLimit is how long one node has to serve its new certificates. Upstream's programs look again after a minute.
const renewLimit = 2 * time.Minute

// Listed is one certificate of a node. Node is empty for the kubeconfig's own.
type Listed struct {
	Node string `json:"node"`
	credentials.Certificate
}

// Inventory is the JSON of `bootstrap certs check`.
type Inventory struct {
	// Valid means that every node has answered, and that each certificate can be used now.
	Valid        bool             `json:"valid"`
	Certificates []Listed         `json:"certificates"`
	Problems     []status.Problem `json:"problems"`
	Warnings     []status.Problem `json:"warnings"`
}

// Check lists every certificate in the cluster.
func (o *Operator) Check(ctx context.Context) (Inventory, error) {
	v, names, err := o.nodes(ctx)
	if err != nil {
		return Inventory{}, err
	}
	answers := v.askAll(ctx, names, inspect.ListCertificates)
	inventory := Inventory{Certificates: []Listed{}, Problems: []status.Problem{}, Warnings: []status.Problem{}}
	for _, name := range names {
		if err := answers[name].err; err != nil {
			inventory.Problems = append(inventory.Problems, v.silence(ctx, name, err))
		}
		inventory.add(name, answers[name].Certificates, time.Now())
	}
	// A kubeconfig may have a token instead.
	if own, err := pki.ParseCerts(o.api.Current().Config.CertData); err == nil {
		inventory.add("", []credentials.Certificate{credentials.Describe("this kubeconfig", own[0], time.Now())}, time.Now())
	}
	inventory.Valid = len(inventory.Problems) == 0
	return inventory, nil
}

func (i *Inventory) add(node string, certificates []credentials.Certificate, now time.Time) {
	for _, c := range certificates {
		i.Certificates = append(i.Certificates, Listed{node, c})
		problem := status.Problem{Node: node}
		if c.RenewedBy != credentials.ByNobody {
			problem.Remedy = "bootstrap certs renew " + node
		}
		switch {
		case c.Problem != "":
			problem.Message = c.Name + ": " + c.Problem
			i.Problems = append(i.Problems, problem)
			continue
		case c.Pending != "":
			problem.Message, problem.Remedy = c.Name+": "+c.Pending, ""
		case !c.Ending(now):
			continue
		case node == "":
			problem.Message, problem.Remedy = status.EndOf(c), "bootstrap kubeconfig"
		case c.RenewedBy == credentials.ByNobody:
			problem = status.Problem{Message: status.EndOf(c)}
		default:
			problem.Message = c.Name + " should have been renewed by " + c.RenewAt.UTC().Format(time.RFC3339)
		}
		if !slices.ContainsFunc(i.Warnings, func(other status.Problem) bool { return other.String() == problem.String() }) {
			i.Warnings = append(i.Warnings, problem)
		}
	}
}

// nodes returns the servers' names, and then the workers'.
func (o *Operator) nodes(ctx context.Context) (v view, names []string, err error) {
	if v, err = o.look(ctx); err != nil {
		return v, nil, err
	}
	for _, server := range v.servers {
		names = append(names, server.Name)
	}
	slices.Sort(names)
	err = o.api.Do(ctx, func(ctx context.Context, server kube.Server) error {
		nodes, err := server.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, node := range nodes.Items {
			if roster.Find(v.servers, node.Name) == nil {
				names = append(names, node.Name)
			}
		}
		return nil
	})
	return v, names, err
}

func (v view) silence(ctx context.Context, node string, err error) status.Problem {
	if isRefusal(err) {
		message, remedy, _ := strings.Cut(err.Error(), "\n  run: ")
		return status.Problem{Node: node, Message: message, Remedy: remedy}
	}
	if roster.Find(v.servers, node) == nil && !errors.Is(err, context.DeadlineExceeded) {
		if lockout := v.surveyor.Lockout(ctx, node); lockout != nil {
			return lockout.Problem(node)
		}
	}
	return status.Problem{Node: node, Message: "it does not answer: " + err.Error(), Remedy: "bootstrap status"}
}

// Renewal is the JSON of `bootstrap certs renew`.
type Renewal struct {
	Done   bool `json:"done"`
	DryRun bool `json:"dryRun"`
	// Nodes are those that serve new certificates, or in a dry run those that would.
	Nodes    []Renewed        `json:"nodes"`
	Problems []status.Problem `json:"problems"`
	Error    string           `json:"error,omitempty"`
}

// Renewed names a node's new certificates.
type Renewed struct {
	Name         string   `json:"name"`
	Certificates []string `json:"certificates"`
}

// Renew renews the certificates of the chosen nodes, or of all. It passes over a node that does not answer, and stops at
// one that does not serve its new certificates, since the same could happen to the rest.
func (o *Operator) Renew(ctx context.Context, chosen []string, dryRun bool) (Renewal, error) {
	renewal := Renewal{DryRun: dryRun, Nodes: []Renewed{}, Problems: []status.Problem{}}
	v, names, err := o.nodes(ctx)
	if err != nil {
		return renewal, err
	}
	if i := slices.IndexFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }); i >= 0 {
		return renewal, fmt.Errorf("the cluster has no node %s\n  to see its nodes, run: kubectl get nodes", chosen[i])
	}
	names = slices.DeleteFunc(names, func(name string) bool { return len(chosen) > 0 && !slices.Contains(chosen, name) })
	answers := v.askAll(ctx, names, inspect.ListCertificates)
	names = slices.DeleteFunc(names, func(name string) bool {
		if answers[name].err != nil {
			renewal.Problems = append(renewal.Problems, v.silence(ctx, name, answers[name].err))
		}
		return answers[name].err != nil
	})
	for i, name := range names {
		before := slices.DeleteFunc(answers[name].Certificates, func(c credentials.Certificate) bool { return c.RenewedBy == credentials.ByNobody })
		if !dryRun {
			o.progress.Begin(i+1, len(names), "Renew the certificates of "+name)
			err := o.renew(ctx, name, before)
			if o.progress.End(err); err != nil {
				return renewal, fmt.Errorf("%s: %w\n  no later node was changed; to see what is wrong, run: bootstrap status", name, err)
			}
		}
		renewed := Renewed{Name: name}
		for _, c := range before {
			renewed.Certificates = append(renewed.Certificates, c.Name)
		}
		renewal.Nodes = append(renewal.Nodes, renewed)
	}
	renewal.Done = !dryRun && len(renewal.Problems) == 0
	return renewal, nil
}

// renew goes by what the node then has, since the kubelet's restart may cut its answer off. That last look goes through the
// restarted kubelet, which asks the API who is calling, and so shows that its client certificate works too.
func (o *Operator) renew(ctx context.Context, node string, before []credentials.Certificate) error {
	ctx, cancel := context.WithTimeout(ctx, renewLimit)
	defer cancel()
	waitingFor := "an answer"
	for send := true; ; {
		v, err := o.look(ctx)
		if err == nil && send {
			_, err = v.ask(ctx, 2*askTimeout, node, inspect.KeysRequest{Action: inspect.RenewCertificates})
			send = false
		}
		var reply inspect.KeysReply
		if err == nil {
			reply, err = v.ask(ctx, askTimeout, node, inspect.KeysRequest{Action: inspect.ListCertificates})
		}
		switch {
		case isRefusal(err):
			return err
		case err == nil:
			if waitingFor, send = unrenewed(before, reply.Certificates); waitingFor == "" {
				return nil
			}
		case ctx.Err() == nil:
			waitingFor = "an answer: " + err.Error()
		}
		o.progress.Detail("waiting for " + waitingFor)
		if !wake.Pause(ctx, pace) {
			return fmt.Errorf("gave up waiting for %s", waitingFor)
		}
	}
}

// unrenewed names the first certificate that is not yet new and in use, and says whether any has yet to be issued.
func unrenewed(before, now []credentials.Certificate) (waitingFor string, unissued bool) {
	for _, c := range now {
		switch {
		case c.RenewedBy == credentials.ByNobody:
		case slices.ContainsFunc(before, func(old credentials.Certificate) bool { return old.Name == c.Name && old.Serial == c.Serial }):
			return c.Name + " to be issued", true
		case waitingFor == "" && c.Problem+c.Pending != "":
			waitingFor = c.Name + ": " + cmp.Or(c.Problem, c.Pending)
		}
	}
	return waitingFor, false
}
