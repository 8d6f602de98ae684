package roster

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRecovery(t *testing.T) {
	a, b := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	first := Recovery{At: time.Now(), EtcdCA: "one", Superseded: []string{"zero"}, Former: []netip.Addr{a, b}, Voters: []string{"x"}}
	second := Recovery{EtcdCA: "two", Superseded: []string{"zero", "one"}}
	var configMap corev1.ConfigMap
	if never := RecoveryOf(&configMap); never.Supersedes("") || never.Supersedes("zero") {
		t.Error("a cluster that was never recovered supersedes a server")
	}
	first.Annotate(&configMap)
	if read := RecoveryOf(&configMap); !read.Supersedes("zero") || read.Supersedes("one") || read.Supersedes("two") {
		t.Errorf("it supersedes the wrong servers: %+v", read)
	}
	for name, c := range map[string]struct {
		theirs Recovery
		want   bool
	}{
		"never recovered":       {Recovery{}, true},
		"recovered earlier":     {Recovery{EtcdCA: "zero"}, true},
		"this very cluster":     {Recovery{EtcdCA: "one"}, false},
		"told already":          {first, false},
		"told of a voter since": {Recovery{EtcdCA: "one", Voters: []string{"gone"}}, true},
		"recovered later":       {second, false},
	} {
		if got := first.Overrules(c.theirs); got != c.want {
			t.Errorf("%s: overruled is %t", name, got)
		}
	}
	if got := first.Missing([]Server{{Address: a}}, first.At); !slices.Equal(got, []netip.Addr{b}) {
		t.Errorf("it looks for %v", got)
	}
	if got := first.Missing(nil, first.At.Add(searchTime+time.Second)); got != nil {
		t.Errorf("it still looks for %v", got)
	}
}

func TestOnlyAClusterInUseOutlivesARecovery(t *testing.T) {
	recovery := Recovery{At: time.Now(), Former: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}
	for name, c := range map[string]struct {
		acquired, renewed time.Duration
		want              bool
	}{
		"off since before it":   {-time.Hour, -time.Minute, false},
		"just come back":        {time.Hour, time.Hour + time.Minute, false},
		"at work all through":   {-time.Second, time.Second, true},
		"back for a good while": {time.Hour, 2 * time.Hour, true},
	} {
		lease := coordinationv1.LeaseSpec{
			AcquireTime: &metav1.MicroTime{Time: recovery.At.Add(c.acquired)}, RenewTime: &metav1.MicroTime{Time: recovery.At.Add(c.renewed)},
		}
		if got := recovery.Outlived(lease); got != c.want {
			t.Errorf("%s: outlived is %t", name, got)
		}
	}
	if recovery.Outlived(coordinationv1.LeaseSpec{}) {
		t.Error("a Lease that nobody holds shows work")
	}
	if recovery.Rival = recovery.Former[0]; recovery.Missing(nil, recovery.At) != nil {
		t.Error("a rival is still looked for")
	}
}
