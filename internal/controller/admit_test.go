package controller

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/pki"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func storeOf[T any](items []T) cache.Store {
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	for i := range items {
		sure(0, store.Add(&items[i]))
	}
	return store
}

// writesTo returns the requests other than reads since it was last called.
func writesTo(client *fake.Clientset) (writes []string) {
	for _, action := range client.Actions() {
		if verb := action.GetVerb(); verb != "get" && verb != "list" {
			writes = append(writes, verb+" "+action.GetResource().Resource)
		}
	}
	client.ClearActions()
	return writes
}

// door is an admitter before an API in which every request comes from a worker's token.
type door struct {
	admitter
	api         *fake.Clientset
	authorities map[string]*pki.Authority
}

func newDoor(t *testing.T, objects ...runtime.Object) *door {
	servers := sure(roster.Encode([]roster.Server{{Name: "m1", Address: netip.MustParseAddr("192.0.2.1"), Key: []byte("key")}}))
	d := &door{api: fake.NewSimpleClientset(append(objects, servers)...), authorities: map[string]*pki.Authority{}}
	d.admitter = admitter{root: layout.Root(t.TempDir()), client: d.api, info: func() (admission.Info, bool) { return admission.Info{}, true }}
	for _, name := range []string{"ca", "kubelet-ca"} {
		authority := sure(pki.NewAuthority(name, time.Now()))
		sure(0, durable.WriteFile(d.root.Path(layout.PKI, name+".crt"), pki.EncodeCerts(authority.Cert), 0o644))
		sure(0, durable.WriteFile(d.root.Path(layout.PKI, name+".key"), sure(pki.EncodeKey(authority.Key)), 0o600))
		d.authorities[name] = authority
	}
	count := 0
	d.api.PrependReactor("create", "certificatesigningrequests", func(action clienttesting.Action) (bool, runtime.Object, error) {
		object := action.(clienttesting.CreateAction).GetObject().(*signingRequest)
		count++
		object.Name, object.CreationTimestamp = fmt.Sprint("request-", count), metav1.Now()
		object.Spec.Username, object.Spec.Groups = "system:bootstrap:abcdef", []string{admission.JoinGroup}
		return false, nil, nil
	})
	return d
}

func (d *door) open(ctx context.Context) error {
	d.requests = storeOf(sure(d.api.CertificatesV1().CertificateSigningRequests().List(ctx, metav1.ListOptions{})).Items)
	return d.pass(ctx)
}

// knock submits a request as join does, and lets the admitter make two passes.
func (d *door) knock(t *testing.T, name string, key crypto.Signer, beforehand func()) (answer admission.Answer, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		answer, err = admission.Submit(ctx, d.api.CertificatesV1(), admission.Request{Name: name, Address: netip.MustParseAddr("192.0.2.2")}, key)
	}()
	synctest.Wait()
	if beforehand != nil {
		beforehand()
	}
	t.Log(d.open(ctx), d.open(ctx))
	<-done
	return answer, err
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if refusal, refused := errors.AsType[*admission.Refusal](err); !refused || !strings.Contains(refusal.Reason, want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestAnAdmittedNodeKeepsItsNameAndCannotPassForAnAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, key := newDoor(t), sure(pki.NewKey())
		answer, err := d.knock(t, "kubernetes", key, nil)
		if err != nil {
			t.Fatal(err)
		}
		passes := func(cert *x509.Certificate, authority string, usage x509.ExtKeyUsage) bool {
			roots := x509.NewCertPool()
			roots.AddCert(d.authorities[authority].Cert)
			_, err := cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{usage}})
			return err == nil
		}
		if !passes(answer.Client, "ca", x509.ExtKeyUsageClientAuth) || !passes(answer.Serving, "kubelet-ca", x509.ExtKeyUsageServerAuth) {
			t.Error("the certificates do not do for a kubelet")
		}
		if passes(answer.Client, "ca", x509.ExtKeyUsageServerAuth) || passes(answer.Serving, "ca", x509.ExtKeyUsageServerAuth) {
			t.Error("a client of the API would trust the node")
		}
		_, err = d.knock(t, "kubernetes", sure(pki.NewKey()), nil)
		wantRefusal(t, err, "is taken")
		if _, err := d.knock(t, "kubernetes", key, nil); err != nil {
			t.Errorf("the same key was refused: %v", err)
		}
		writesTo(d.api)
		if err, writes := d.open(t.Context()), writesTo(d.api); err != nil || writes != nil {
			t.Errorf("with every request answered, it made %v, %v", writes, err)
		}
	})
}

func TestAnApprovalByHandSignsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		_, err := d.knock(t, "m1", sure(pki.NewKey()), func() {
			requests := d.api.CertificatesV1().CertificateSigningRequests()
			object := sure(requests.Get(t.Context(), "request-1", metav1.GetOptions{}))
			object.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved}}
			sure(requests.UpdateApproval(t.Context(), object.Name, object, metav1.UpdateOptions{}))
		})
		wantRefusal(t, err, "is taken")
	})
}

func TestOfTwoLeadersOnlyOneGivesANameAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t)
		d.api.PrependReactor("create", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
			return false, nil, d.api.Tracker().Add(sure(admission.Record{Name: "w1", Key: []byte("a rival's")}.Encode()))
		})
		_, err := d.knock(t, "w1", sure(pki.NewKey()), nil)
		wantRefusal(t, err, "is taken")
	})
}

func TestAnAnswerThatWasCutShortIsFinished(t *testing.T) {
	for _, subresource := range []string{"approval", "status"} {
		synctest.Test(t, func(t *testing.T) {
			d, failed := newDoor(t), false
			d.api.PrependReactor("update", "certificatesigningrequests/"+subresource, func(clienttesting.Action) (bool, runtime.Object, error) {
				first := !failed
				failed = true
				return first, nil, errors.New("connection reset")
			})
			if _, err := d.knock(t, "w1", sure(pki.NewKey()), nil); err != nil || !failed {
				t.Errorf("after a failed write of the %s: %v", subresource, err)
			}
		})
	}
}

func TestWhatElseKeepsANameTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoor(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "old"}},
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: admission.RecordNamespace, Name: "kube-root-ca.crt"}})
		for name, want := range map[string]string{"old": "is taken", "kube-root-ca.crt": "another ConfigMap", "Bad Name": "names no node"} {
			_, err := d.knock(t, name, sure(pki.NewKey()), nil)
			wantRefusal(t, err, want)
		}
		sure(0, d.api.CoreV1().ConfigMaps("kube-system").Delete(t.Context(), roster.ConfigMapName, metav1.DeleteOptions{}))
		if _, err := d.knock(t, "m1", sure(pki.NewKey()), nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with no roster, a request must wait: got %v", err)
		}
	})
}
