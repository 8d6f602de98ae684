package change

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/internal/dnsrecords"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/roster"
	"keelson.dev/keelson/internal/status"
)

// settled returns a master and a worker that have done all that they were told.
func settled(told admission.Info, held []string) status.Cluster {
	shared := admission.NameSet(told.SharedNames, held)
	return status.Cluster{
		Nodes:   []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}, {ObjectMeta: metav1.ObjectMeta{Name: "w1"}}},
		Servers: []roster.Server{{Name: "n1", Address: netip.MustParseAddr("192.0.2.11")}},
		Answers: map[string]status.Answer{
			"n1": {Report: inspect.Report{Node: "n1", Front: &inspect.Front{Shared: shared, Declared: told.DeclaredNames("n1")}}},
			"w1": {Report: inspect.Report{Node: "w1", Worker: true, Front: &inspect.Front{Shared: shared, Endpoint: told.WorkersEndpoint()}}},
		},
	}
}

func TestNamesAndEndpoint(t *testing.T) {
	const (
		a, b    = "api: {endpoint: a.test}", "api: {endpoint: b.test}"
		via     = "api: {endpoint: a.test, localProxy: false}"
		unnamed = "nodes: [{name: n1, role: control-plane}]"
		named   = "nodes: [{name: n1, role: control-plane, altNames: [n1.test]}]"
	)
	off := func(c *status.Cluster) {
		c.Nodes[1].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		c.Answers["w1"] = status.Answer{Err: errors.New("silence")}
	}
	for name, c := range map[string]struct {
		from, to, inUse string
		held            []string
		twist           func(*status.Cluster)
		want            string
		says            []string
	}{
		"nothing":               {from: via, to: via, inUse: "a.test", want: "[] [] ", says: []string{"!kubeconfig", "!reissue"}},
		"added":                 {to: a, want: "[a.test] [] add settle ", says: []string{"+a.test", "--server=https://a.test:6443"}},
		"replaced":              {from: a, to: b, want: "[a.test b.test] [] add settle ", says: []string{"-a.test", "as a.test will stop working"}},
		"replaced under me":     {from: a, to: b, inUse: "a.test", want: "[a.test b.test] [a.test] add settle ", says: []string{"a.test stays", "!-a.test", "!stop working"}},
		"and applied again":     {from: b, to: b, inUse: "a.test", held: []string{"a.test"}, want: "[a.test] [a.test] ", says: []string{"a.test stays", "!reissue"}},
		"and from elsewhere":    {from: b, to: b, inUse: "b.test", held: []string{"a.test"}, want: "[a.test] [] settle ", says: []string{"-a.test"}},
		"a wildcard under me":   {from: "api: {altNames: ['*.k.test', c.test]}", inUse: "x.k.test", want: "[*.k.test c.test] [*.k.test] add settle "},
		"a wildcard takes over": {from: "api: {altNames: [x.k.test]}", to: "api: {altNames: ['*.k.test']}", inUse: "x.k.test", want: "[*.k.test x.k.test] [] add settle ", says: []string{"!stop working"}},
		"a master's address":    {from: "api: {endpoint: 192.0.2.11}", inUse: "192.0.2.11", want: "[192.0.2.11] [] add settle ", says: []string{"!stop working"}},
		"cut short, taken back": {from: a, to: a, held: []string{"b.test"}, want: "[b.test] [] settle "},
		"already certified":     {from: "api: {endpoint: a.test, altNames: [b.test]}", to: b, want: "[a.test] [] add settle "},
		"only the port":         {from: a, to: "api: {endpoint: 'a.test:443'}", want: "[] [] settle ", says: []string{"!reissue", "https://a.test:443"}},
		"a node's name":         {from: unnamed, to: named, want: "[] [] settle ", says: []string{"+n1.test"}},
		"a node's, under me":    {from: named, to: unnamed, inUse: "n1.test", want: "[n1.test] [n1.test] add settle "},
		"workers sent":          {from: a, to: via, want: "[] [] move ", says: []string{"the workers to a.test:6443"}},
		"workers called back":   {from: via, to: a, want: "[] [] move ", says: []string{"own addresses"}},
		"a worker is off":       {from: a, to: via, twist: off, want: "[] [] move ", says: []string{"bootstrap join a.test:6443"}},
		"a worker lags":         {from: via, to: via, twist: func(c *status.Cluster) { c.Answers["w1"].Report.Front.Endpoint = "" }, want: "[] [] move "},
		"a server lags":         {from: a, to: a, twist: func(c *status.Cluster) { c.Answers["n1"].Report.Front.Stale = "is old" }, want: "[] [] settle "},
		"a server is slow":      {from: a, to: a, twist: func(c *status.Cluster) { c.Answers["n1"].Report.Front.Unknown = "timeout" }, want: "[] [] "},
		"an earlier build":      {to: a, twist: func(c *status.Cluster) { c.Answers["n1"] = status.Answer{} }, want: "[] [] ", says: []string{"must stay as they are: node n1"}},
		"which stores a node's": {from: unnamed, to: named, twist: func(c *status.Cluster) { c.Answers["n1"] = status.Answer{} }, want: "[] [] ", says: []string{"only stored", "!must stay"}},
		"which may stay so":     {from: a, to: a, twist: func(c *status.Cluster) { c.Answers["n1"] = status.Answer{} }, want: "[] [] ", says: []string{"!before"}},
	} {
		t.Run(name, func(t *testing.T) {
			told, p := frontOf(parse(t, c.from)), &Plan{config: parse(t, c.to)}
			cluster := settled(told, c.held)
			if c.twist != nil {
				c.twist(&cluster)
			}
			p.decideFront(told, c.held, c.inUse, cluster)
			got := fmt.Sprint(p.front.held, p.front.kept, " ")
			for i, work := range []int{p.front.adds, p.front.moves, p.front.settles} {
				if work > 0 {
					got += []string{"add ", "move ", "settle "}[i]
				}
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			expect(t, fmt.Sprint(p.Changes, p.Notes, p.Refusals), c.says...)
		})
	}
}

func TestWaitsForTheNewNamesRecords(t *testing.T) {
	records := dnsrecords.Set{dnsrecords.To("192.0.2.11")}
	report := dnsrecords.Report{Names: []dnsrecords.Kept{{Name: "a.test", Records: records}, {Name: "b.test"}}, Troubles: []string{"REFUSED"}}
	expect(t, awaitsRecords(report, "b.test"), "records of b.test: REFUSED")
	if report.Names[1].Records = records; awaitsRecords(report, "b.test") != "" {
		t.Error("it still waits")
	}
}

func TestWaitsForWhatIsServed(t *testing.T) {
	f := front{wanted: frontOf(parse(t, "api: {endpoint: b.test}")), held: []string{"a.test", "b.test"}}
	report := inspect.Report{Front: &inspect.Front{Shared: admission.NameSet(frontOf(parse(t, "api: {endpoint: a.test}")).SharedNames)}}
	expect(t, f.awaitsAdding(report), "take the names b.test")
	*report.Front = inspect.Front{Shared: admission.NameSet(f.wanted.SharedNames, f.held), Stale: "is old"}
	expect(t, f.awaitsAdding(report), "certificate is old")
	report.Front.Stale, report.Front.Unknown = "", "timeout"
	expect(t, f.awaitsAdding(report), "timeout")
	if report.Front.Unknown = ""; f.awaitsAdding(report) != "" || f.awaitsSettling(report) == "" {
		t.Errorf("with both names served: %q, %q", f.awaitsAdding(report), f.awaitsSettling(report))
	}
}
