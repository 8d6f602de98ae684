//go:build linux && lab

package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
)

// TestDNS takes the API's name from records made by hand to records that the controller keeps in a real BIND, and then
// to a load balancer. n1 to n3 are the masters, n4 is a worker, and n5 runs BIND and HAProxy.
func TestDNS(t *testing.T) {
	beyondCore(t)
	const (
		name, next = "api.lab.test", "next.lab.test"
		// Nothing has this address.
		foreign = "A 192.0.2.99"
		keyFile = "/root/tsig.key"
	)
	c := cluster.Blank(t, lab.Options{Hosts: 5})
	members := append(slices.Clone(masters), "n4")
	bind := c.StartBIND("n5", "lab.test", members...)
	records := func(hosts ...string) (all []string) {
		for _, host := range hosts {
			all = append(all, "A "+c.Lab.Host(host).Address())
		}
		return all
	}
	setAPI := func(api fields) cluster.Result {
		t.Helper()
		result := applyConfig(t, c, 0, withSetting(c, storedConfig(c), api, "api"))
		t.Logf("apply took %s:\n%s", result.Took, result.Stderr)
		return result
	}

	t.Log("With manual, each command names the records, and a worker joins once they are made")
	c.WriteFile("/root/cluster.yaml", "apiVersion: keelson.dev/v1\nkind: Cluster\napi: {endpoint: "+name+", dns: {provider: manual}}\n")
	c.Render("--config", "/root/cluster.yaml")
	mentions(t, c.Start().Stderr, "warning: give "+name+".*"+name+". 30 IN "+records("n1")[0])
	c.JoinMasters("n2", "n3")
	c.WaitMasters(masters...)
	joined := c.On("n4").Begin(cluster.Invitation{Addresses: name, Token: c.Invite().Token}.Command()...)
	mentions(t, applyConfig(t, c, 0, storedConfig(c)).Stderr, "warning: "+name+" does not resolve.*"+strings.Join(records(masters...), ".*"))
	var additions []string
	for _, line := range regexp.MustCompile(name+`\. 30 IN .*`).FindAllString(dnsWarns(c, "does not resolve"), -1) {
		additions = append(additions, "add "+line)
	}
	bind.Update(additions...)
	c.Must(bind.Has(name, records(masters...)...)(t.Context()))
	result := joined()
	c.Must(result.Err())
	mentions(t, result.Stderr, "to resolve")
	dnsWarns(c, "")

	t.Log("A wrong key is reported, and shows nowhere")
	wrong := c.On("n5").Run("tsig-keygen", "keelson")
	c.WriteFile(keyFile, wrong)
	api := fields{"endpoint": name, "dns": fields{"provider": "rfc2136", "server": c.Lab.Host("n5").Address(), "credentials": fields{"from": keyFile}}}
	shown := setAPI(api).Output() + dnsWarns(c, "another secret for the TSIG key keelson") + storedConfig(c)
	mentions(t, c.Kubectl("-n", "kube-system", "get", "events", "--field-selector", "reason=DNSRecords"), "Warning.*BADSIG")
	shown += c.Kubectl("-n", "kube-system", "logs", "-l", "k8s-app=keelson-controller", "--tail=-1") + c.Kubectl("-n", "kube-system", "get", "configmaps,daemonsets", "-o", "yaml")
	if secret := regexp.MustCompile(`secret "(.*)"`).FindStringSubmatch(wrong)[1]; strings.Contains(shown, secret) {
		t.Fatalf("the key's secret is shown:\n%s", shown)
	}
	c.WaitHealthy()

	t.Log("With the right key, the records made by hand are left alone until they are handed over")
	serial := bind.Serial()
	c.WriteFile(keyFile, bind.Key)
	setAPI(api)
	mentions(t, applyConfig(t, c, 0, storedConfig(c)).Stdout, "^No changes")
	advice := regexp.MustCompile(`(_keelson\S+) (TXT ".*")`).FindStringSubmatch(dnsWarns(c, "did not make, so it is left alone"))
	same(t, "the zone", bind.Serial(), serial)
	bind.Update("add "+advice[1]+" 30 "+advice[2], "delete "+name+" "+records("n3")[0], "add "+name+" 30 "+foreign)
	c.Eventually("the missing record is made again", bind.Has(name, append(records(masters...), foreign)...))
	dnsWarns(c, "also has "+foreign)

	t.Log("A hand-over changes no record")
	serial = bind.Serial()
	c.Kubectl("-n", "kube-system", "delete", "pod", "-l", "k8s-app=kube-apiserver", "--field-selector", "spec.nodeName=n2")
	c.WaitMasters(masters...)
	same(t, "the zone", bind.Serial(), serial)

	t.Log("The records follow the loss of the master whose controller leads, and its return")
	leader := c.Kubectl("-n", "kube-system", "get", "lease", "keelson-controller", "-o", "jsonpath={.spec.holderIdentity}")
	others := slices.DeleteFunc(slices.Clone(masters), func(host string) bool { return host == leader })
	began := time.Now()
	c.CutTogether(leader)
	c.Eventually(leader+" loses its record", bind.Has(name, append(records(others...), foreign)...))
	t.Logf("the record went %s after the cut", cluster.Since(began))
	began = c.BootTogether(leader)
	c.Eventually(leader+" has its record again", bind.Has(name, append(records(masters...), foreign)...))
	t.Logf("the record was back %s after power-on", cluster.Since(began))
	c.WaitMasters(masters...)

	t.Log("A new name leads to HAProxy, with the server found from the zone and the key in a Secret; the old name's records go")
	c.StartHAProxy("n5")
	c.Kubectl("-n", "kube-system", "create", "secret", "generic", "keelson-dns", "--from-file", keyFile)
	setAPI(fields{"endpoint": next, "dns": fields{"provider": "rfc2136", "loadBalancer": "ns.lab.test"}})
	c.Eventually("the names have changed places", cluster.All(bind.Has(next, "CNAME ns.lab.test."), bind.Has(name, foreign), bind.Has("_keelson."+name)))
	dnsWarns(c, "")
	c.WriteFile("/root/by-name.conf", c.Run("bootstrap", "kubeconfig"))
	mentions(t, c.Kubectl("--kubeconfig", "/root/by-name.conf", "cluster-info"), "https://"+next)

	t.Log("With BIND and HAProxy off, every machine loses its power")
	c.CutTogether(append(members, "n5")...)
	began = c.BootTogether(members...)
	c.Eventually("the API takes a write", c.Writes)
	t.Logf("the first write came %s after power-on", cluster.Since(began))
	dnsWarns(c, "cannot update "+next)
	c.WaitMasters(masters...)

	t.Log("api.dns is taken out")
	mentions(t, setAPI(fields{"endpoint": next}).Stderr, "stays as it is")
	dnsWarns(c, "")
	same(t, "what delivered it", c.Sh("kubectl -n kube-system get configmaps,secrets -o name | sed -n /keelson-controller-file/p"), "")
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
