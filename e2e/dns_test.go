//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/dnsrecords"
)

const (
	dnsName, dnsKeyFile = "api.lab.test", "/root/tsig.key"
	// Nothing has this address.
	foreignRecord = "A 192.0.2.99"
)

// TestDNS has the API's name in a real BIND, on a host that is no member of the cluster.
func TestDNS(t *testing.T) {
	beyondCore(t)
	t.Run("three masters", dnsOnThreeMasters)
	t.Run("by hand", dnsByHand)
}

// dnsOnThreeMasters has BIND, and later HAProxy, on n4.
func dnsOnThreeMasters(t *testing.T) {
	const next = "next.lab.test"
	c := cluster.Blank(t, lab.Options{Hosts: 4})
	bind := c.StartBIND("n4", "lab.test", masters...)
	leadsTo := func(hosts ...string) cluster.Condition {
		return bind.Has(dnsName, append(recordsOf(c, hosts...), foreignRecord)...)
	}

	t.Log("The records appear, and grow with the cluster beside a foreign one")
	c.WriteFile(dnsKeyFile, bind.Key)
	renderWithDNS(c, "provider: rfc2136, server: "+c.Lab.Host("n4").Address()+", credentials: {from: tsig.key}")
	c.Start()
	c.Eventually("n1 has its record", bind.Has(dnsName, recordsOf(c, "n1")...))
	bind.Update("add " + dnsName + " 30 " + foreignRecord)
	c.JoinMasters("n2", "n3")
	c.WaitMasters(masters...)
	c.Eventually("each master has its record", leadsTo(masters...))
	dnsWarns(c, "also has "+foreignRecord)

	t.Log("A hand-over changes no record, unless this machine is so slow that it is an outage")
	serial := bind.Serial()
	gap := longestUnready(c.On("n4"), c.Lab.Host("n2").Address(), func() {
		kubeSystem(c, "delete", "pod", "-l", "k8s-app=kube-apiserver", "--field-selector", "spec.nodeName=n2")
		c.WaitMasters(masters...)
	})
	t.Logf("n2 was unready for at most %s, and the zone has changed: %t", gap, bind.Serial() != serial)
	// The controller looks once a second, and can miss a moment of readiness between two hand-overs.
	if gap < dnsrecords.DropAfter*2/3 {
		same(t, "the zone", bind.Serial(), serial)
	}
	c.Eventually("each master has its record", leadsTo(masters...))

	t.Log("The records follow the loss of the master whose controller leads, and its return")
	leader := kubeSystem(c, "get", "lease", "keelson-controller", "-o", "jsonpath={.spec.holderIdentity}")
	others := slices.DeleteFunc(slices.Clone(masters), func(host string) bool { return host == leader })
	began := time.Now()
	c.CutTogether(leader)
	c.Eventually(leader+" loses its record", leadsTo(others...))
	t.Logf("the record went %s after the cut", cluster.Since(began))
	began = c.BootTogether(leader)
	c.Eventually(leader+" has its record again", leadsTo(masters...))
	t.Logf("the record was back %s after power-on", cluster.Since(began))
	c.WaitMasters(masters...)

	t.Log("A new name leads to HAProxy, with the server found from the zone and the key in a Secret; the old name's records go")
	c.StartHAProxy("n4")
	kubeSystem(c, "create", "secret", "generic", "keelson-dns", "--from-file", dnsKeyFile)
	applyDNS(t, c, next, fields{"provider": "rfc2136", "loadBalancer": "ns.lab.test"})
	c.Eventually("the names have changed places", cluster.All(bind.Has(next, "CNAME ns.lab.test."), leadsTo(), bind.Has("_keelson."+dnsName)))
	dnsWarns(c, "")
	c.WriteFile("/root/by-name.conf", c.Run("bootstrap", "kubeconfig"))
	mentions(t, c.Kubectl("--kubeconfig", "/root/by-name.conf", "cluster-info"), "https://"+next)

	t.Log("With BIND and HAProxy off, every master loses its power")
	c.CutTogether("n1", "n2", "n3", "n4")
	began = c.BootTogether(masters...)
	c.Eventually("the API takes a write", c.Writes)
	t.Logf("the first write came %s after power-on", cluster.Since(began))
	c.WaitMasters(masters...)
	t.Log(dnsWarns(c, "cannot update "+next))
}

// dnsByHand goes from manual to a provider, and then to none. n1 is the master, n2 a worker, and n3 runs BIND.
func dnsByHand(t *testing.T) {
	c := cluster.Blank(t, lab.Options{Hosts: 3})
	bind, own := c.StartBIND("n3", "lab.test", "n1", "n2"), recordsOf(c, "n1")[0]

	t.Log("Each command names the records, and a worker joins once they are made")
	renderWithDNS(c, "provider: manual")
	mentions(t, c.Start().Stderr, "warning: give "+dnsName+".*"+dnsName+". 30 IN "+own)
	joined := c.On("n2").Begin(cluster.Invitation{Addresses: dnsName, Token: c.Invite().Token}.Command()...)
	mentions(t, applyConfig(t, c, 0, storedConfig(c)).Stderr, "warning: "+dnsName+" does not resolve.*"+own)
	bind.Update("add " + regexp.MustCompile(dnsName+`\. 30 IN .*`).FindString(dnsWarns(c, "does not resolve")))
	result := joined()
	c.Must(result.Err())
	mentions(t, result.Stderr, "to resolve")
	dnsWarns(c, "")

	t.Log("A wrong key is reported, and shows nowhere")
	wrong := c.On("n3").Run("tsig-keygen", "keelson")
	c.WriteFile(dnsKeyFile, wrong)
	keyed := fields{"provider": "rfc2136", "server": c.Lab.Host("n3").Address(), "credentials": fields{"from": dnsKeyFile}}
	shown := applyDNS(t, c, dnsName, keyed).Output() + dnsWarns(c, "another secret for the TSIG key keelson") + storedConfig(c)
	mentions(t, kubeSystem(c, "get", "events", "--field-selector", "reason=DNSRecords"), "Warning.*BADSIG")
	shown += kubeSystem(c, "logs", "-l", "k8s-app=keelson-controller", "--tail=-1") + kubeSystem(c, "get", "configmaps,daemonsets", "-o", "yaml")
	if secret := regexp.MustCompile(`secret "(.*)"`).FindStringSubmatch(wrong)[1]; strings.Contains(shown, secret) {
		t.Fatalf("the key's secret is shown:\n%s", shown)
	}
	c.WaitHealthy()

	t.Log("With the right key, the record made by hand is left alone until it is handed over")
	serial := bind.Serial()
	c.WriteFile(dnsKeyFile, bind.Key)
	applyDNS(t, c, dnsName, keyed)
	mentions(t, applyConfig(t, c, 0, storedConfig(c)).Stdout, "^No changes")
	advice := regexp.MustCompile(`(_keelson\S+) (TXT ".*")`).FindStringSubmatch(dnsWarns(c, "did not make, so it is left alone"))
	same(t, "the zone", bind.Serial(), serial)
	bind.Update("add " + advice[1] + " 30 " + advice[2])

	t.Log("The same name becomes a CNAME, which stays when api.dns is taken out")
	keyed["loadBalancer"] = "ns.lab.test"
	applyDNS(t, c, dnsName, keyed)
	c.Eventually("the name is an alias", bind.Has(dnsName, "CNAME ns.lab.test."))
	dnsWarns(c, "")
	mentions(t, applyDNS(t, c, dnsName, nil).Stderr, "stays as it is")
	dnsWarns(c, "")
	c.Must(bind.Has(dnsName, "CNAME ns.lab.test.")(t.Context()))
	if left := kubeSystem(c, "get", "configmaps,secrets", "-o", "name"); strings.Contains(left, "keelson-controller-file") {
		t.Errorf("the settings or the key are left:\n%s", left)
	}
}

func recordsOf(c *cluster.Cluster, hosts ...string) (records []string) {
	for _, host := range hosts {
		records = append(records, "A "+c.Lab.Host(host).Address())
	}
	return records
}

func renderWithDNS(c *cluster.Cluster, dns string) {
	c.WriteFile("/root/cluster.yaml", "apiVersion: keelson.dev/v1\nkind: Cluster\napi: {endpoint: "+dnsName+", dns: {"+dns+"}}\n")
	c.Render("--config", "/root/cluster.yaml")
}

func applyDNS(t *testing.T, c *cluster.Cluster, endpoint string, dns fields) cluster.Result {
	t.Helper()
	result := applyConfig(t, c, 0, withSetting(c, storedConfig(c), fields{"endpoint": endpoint, "dns": dns}, "api"))
	t.Logf("apply took %s", result.Took)
	return result
}

// longestUnready watches an API server from a host while something is done, and returns the longest time between two
// answers that it is ready.
func longestUnready(from *cluster.Cluster, address string, do func()) (longest time.Duration) {
	watched := from.Begin("sh", "-c", `date +%s%N; until [ -e /run/watched ]; do
		curl -fsk -m 2 -o /dev/null https://`+address+`:6443/readyz && date +%s%N; sleep 0.5; done; date +%s%N`)
	do()
	from.Run("touch", "/run/watched")
	var last int64
	for _, text := range strings.Fields(watched().Stdout) {
		moment, err := strconv.ParseInt(text, 10, 64)
		if from.Must(err); last > 0 {
			longest = max(longest, time.Duration(moment-last))
		}
		last = moment
	}
	return longest.Round(100 * time.Millisecond)
}

// dnsWarns waits until status has a warning about DNS that matches, or for "" has none, and returns its warnings.
func dnsWarns(c *cluster.Cluster, pattern string) (warnings string) {
	c.Eventually("status says of DNS: "+pattern, func(context.Context) error {
		if warnings = c.Warnings(); matches(warnings, " dns: .*"+pattern) == (pattern == "") {
			return fmt.Errorf("its warnings are:\n%s", warnings)
		}
		return nil
	})
	return warnings
}
