package controller

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/pkg/pki"
)

func (d *door) inCloud(provider string) *door {
	d.info = func() (admission.Info, bool) {
		return admission.Info{CloudProvider: provider, ReuseNames: provider != "", PodCIDRs: []netip.Prefix{netip.MustParsePrefix("10.2.0.0/16")}}, true
	}
	return d
}

func nodeAt(name string, internal string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: internal}},
	}}
}

func TestOnlyADepartedWorkerGivesWay(t *testing.T) {
	// The newcomer is w1, at 192.0.2.2.
	for name, c := range map[string]struct {
		holder, address, provider string
		registered, hasNode       bool
		age                       time.Duration
		pending                   roster.Role
		refusal                   string
	}{
		"its name":             {holder: "w1", address: "192.0.2.9", provider: "external", registered: true},
		"its address":          {holder: "w0", address: "192.0.2.2", provider: "external", registered: true},
		"it never registered":  {holder: "w0", address: "192.0.2.2", provider: "external", age: 2 * time.Hour},
		"it is still joining":  {holder: "w1", address: "192.0.2.2", provider: "external", age: time.Minute, refusal: "is taken"},
		"it has a Node":        {holder: "w0", address: "192.0.2.2", provider: "external", registered: true, hasNode: true, refusal: "is taken"},
		"it is to be a master": {holder: "w1", address: "192.0.2.2", provider: "external", registered: true, pending: roster.ControlPlane, refusal: "is taken"},
		"it is a server":       {holder: "m1", address: "192.0.2.2", provider: "external", registered: true, refusal: "is taken"},
		"it was not asked for": {holder: "w1", address: "192.0.2.2", registered: true, refusal: "is taken"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				record := sure(admission.Record{Name: c.holder, Key: []byte("old"), Address: netip.MustParseAddr(c.address), Pending: c.pending}.Encode())
				if record.CreationTimestamp = metav1.NewTime(time.Now().Add(-c.age)); c.registered {
					metav1.SetMetaDataAnnotation(&record.ObjectMeta, admission.RegisteredAnnotation, "true")
				}
				objects := []runtime.Object{record}
				if c.hasNode {
					objects = append(objects, nodeAt(c.holder, c.address))
				}
				d := newDoor(t, objects...).inCloud(c.provider)
				_, err := d.knock(t, "w1", sure(pki.NewKey()), nil)
				want := "w1"
				if c.refusal != "" {
					wantRefusal(t, err, c.refusal)
					want = c.holder
				} else if err != nil {
					t.Error(err)
				}
				if left := sure(d.api.CoreV1().ConfigMaps(admission.RecordNamespace).List(t.Context(), metav1.ListOptions{})).Items; len(left) != 1 || left[0].Name != want {
					t.Errorf("want only the record of %s: %v", want, left)
				}
			})
		})
	}
}

func TestACloudsAddressIsCertifiedUnlessItIsAnothers(t *testing.T) {
	for _, c := range []struct {
		provider, address string
		want              bool
	}{
		{"external", "198.51.100.2", true},
		{"", "198.51.100.2", false},
		{"external", "198.51.100.3", false}, // another Node shows it
		{"external", "192.0.2.1", false},    // a server's
		{"external", "10.2.0.5", false},     // a pod's
		{"external", "127.0.0.1", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			d, key := newDoor(t, nodeAt("w2", "198.51.100.3")).inCloud(c.provider), sure(pki.NewKey())
			sure(d.knock(t, "w1", key, nil))
			sure(d.api.CoreV1().Nodes().Create(t.Context(), nodeAt("w1", c.address), metav1.CreateOptions{}))
			if serving := sure(d.knock(t, "w1", key, nil)).Serving; (serving.VerifyHostname(c.address) == nil) != c.want {
				t.Errorf("%+v: %v", c, pki.Names(serving))
			}
		})
	}
}
