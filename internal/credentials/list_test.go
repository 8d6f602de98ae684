package credentials

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/admission"
	"keelson.dev/keelson/pkg/pki"
)

func TestEveryCertificateOnDiskIsListed(t *testing.T) {
	first := founder(t)
	for _, m := range []machine{first, first.admit(t)} {
		list := List(m.root, m.node, now)
		for _, path := range m.files(t) {
			certs, _ := parseFile(m.root.Path(path), pki.ParseCerts)
			for _, cert := range certs {
				if !slices.ContainsFunc(list, func(c Certificate) bool { return cert.Equal(c.Parsed) && c.Problem == "" }) {
					t.Errorf("%s: %s in %s is not listed as sound", m.node.Name, cert.Subject, path)
				}
			}
		}
		for _, c := range List(m.root, m.node, now.Add(2*pki.Year)) {
			if strings.Contains(c.Problem, "expired") == c.Authority {
				t.Errorf("after two years: %+v", c)
			}
		}
	}
}

func TestWhatIsEnding(t *testing.T) {
	m := founder(t)
	ending := func(at time.Time) (names []string) {
		for _, c := range List(m.root, m.node, at) {
			if c.Ending(at) {
				names = append(names, c.Name)
			}
		}
		return names
	}
	if late := ending(now.Add(pki.Year * 3 / 4)); len(late) != len(leaves(m.node))-1 {
		t.Errorf("with no renewal, all but the kubelet's are late: %q", late)
	}
	// The cluster's authority lasts five years.
	for years, want := range map[int][]string{3: nil, 4: {clusterCA.cert()}} {
		at := now.Add(time.Duration(years)*pki.Year + time.Hour)
		if must(Ensure(m.root, m.node, at)); !slices.Equal(ending(at), want) {
			t.Errorf("after %d years: %q", years, ending(at))
		}
	}
}

func TestForcedRenewal(t *testing.T) {
	first := founder(t)
	second := first.admit(t)
	for _, m := range []machine{first, second} {
		restarts := 0
		restart := func() error { restarts++; return nil }
		check(t, RestartKubeletBy(m.root, restart))
		before := List(m.root, m.node, now)
		if m.node.IsServer() {
			must(Renew(m.root, m.node, now.Add(time.Minute)))
		} else {
			check(t, RenewFromAnswer(m.root, m.node, must(Sign(first.root, admission.Request{Name: m.node.Name, Address: m.node.Address, Key: m.key}, now))))
		}
		for i, c := range List(m.root, m.node, now) {
			if (c.Serial == before[i].Serial) != c.Authority || c.Problem != "" || (c.Pending != "") != (c.Name == KubeletClient) {
				t.Errorf("%s: %+v", m.node.Name, c)
			}
		}
		if RestartKubeletBy(m.root, func() error { return errors.New("no bus") }) == nil {
			t.Error("a restart that failed is not reported")
		}
		check(t, errors.Join(RestartKubeletBy(m.root, restart), RestartKubeletBy(m.root, restart)))
		if restarts != 1 {
			t.Errorf("the kubelet of %s was restarted %d times", m.node.Name, restarts)
		}
	}
}

func TestAKubeletThatDoesNotRotateIsHelped(t *testing.T) {
	m := founder(t)
	worker := m.admit(t)
	late := now.Add(pki.Year * 24 / 25)
	if ClientIsDue(worker.root, worker.node, now.Add(pki.Year*9/10)) || !ClientIsDue(worker.root, worker.node, late) {
		t.Error("a worker asks too early or too late")
	}
	if !slices.Contains(must(Ensure(m.root, m.node, late)), KubeletClient) {
		t.Fatal("a master's was not renewed")
	}
	check(t, errors.Join(os.Remove(m.root.Path(KubeletClient)), os.Symlink("the-kubelets-own.pem", m.root.Path(KubeletClient))))
	check(t, RestartKubeletBy(m.root, func() error { return errors.New("a kubelet that has rotated meanwhile was restarted") }))
}
