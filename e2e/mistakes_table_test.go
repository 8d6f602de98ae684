//go:build linux && lab

package e2e

import (
	"slices"

	"keelson.dev/keelson/e2e/cluster"
	"keelson.dev/keelson/e2e/lab"
	"keelson.dev/keelson/internal/component"
)

const (
	revisionFailed  = "RevisionFailed"
	revisionRefused = "RevisionRefused"

	// likeEtcd is a tag of etcd's minor version. With any other, etcd's revision would be refused and never tried.
	likeEtcd = ":3.7.99"
)

func mistakes() []mistake {
	return slices.Concat(badRevisions(), deadEnds(), deletions(), clusterMistakes())
}

// inBoth makes the same mistake in the API server and in etcd.
func inBoth(edit func(*cluster.Cluster, component.Name)) func(*cluster.Cluster) {
	return func(c *cluster.Cluster) {
		edit(c, apiServer)
		edit(c, etcd)
	}
}

func causeIn(message string, names ...component.Name) (causes []cluster.Cause) {
	for _, name := range names {
		causes = append(causes, cluster.Cause{Component: name, Message: message})
	}
	return causes
}

func badRevisions() []mistake {
	return []mistake{{
		name: "unknown flag", core: true,
		commit: inBoth(func(c *cluster.Cluster, name component.Name) { setFlags(c, name, "--no-such-flag") }),
		causes: causeIn("stood down.*no-such-flag", apiServer, etcd), event: revisionFailed,
	}, {
		name:   "missing image",
		commit: inBoth(func(c *cluster.Cluster, name component.Name) { setImage(c, name, missingImage+likeEtcd) }),
		causes: causeIn("cannot start.*"+missingImage, apiServer, etcd),
	}, {
		name: "never ready",
		commit: inBoth(func(c *cluster.Cluster, name component.Name) {
			retag(c, lab.BusyboxImage, "localhost/sleeper"+likeEtcd)
			// The flags stay, for the shell to ignore: without them the revision would be refused, and never tried.
			editContainer(c, name, fields{"image": "localhost/sleeper" + likeEtcd, "command": []string{"/keelson/baton", "/bin/sh", "-c", "exec sleep 86400", "sh"}})
		}),
		causes: causeIn("stood down.*not ready", apiServer, etcd), event: revisionFailed,
	}, {
		name: "memory limit",
		commit: inBoth(func(c *cluster.Cluster, name component.Name) {
			// Enough for baton, and not for its program.
			memory := fields{"memory": map[component.Name]string{apiServer: "48Mi", etcd: "16Mi"}[name]}
			editContainer(c, name, fields{"resources": fields{"requests": memory, "limits": memory}})
		}),
		causes: causeIn("stood down.*killed", apiServer, etcd), event: revisionFailed,
	}, {
		name: "missing secret",
		commit: inBoth(func(c *cluster.Cluster, name component.Name) {
			mountVolume(c, name, fields{"name": "missing", "secret": fields{"secretName": "no-such-secret"}})
		}),
		causes: causeIn("no-such-secret", apiServer, etcd), event: revisionRefused,
	}, {
		name:    "invalid configmap",
		prepare: mountConfigMaps,
		commit: func(c *cluster.Cluster) {
			const garbled = "-----BEGIN CERTIFICATE-----\nZ2FyYmxlZA==\n-----END CERTIFICATE-----\n"
			kubeSystem(c, "patch", "configmap/audit", "-p", asJSON(c, fields{"data": fields{"policy.yaml": "rules: ["}}))
			kubeSystem(c, "patch", "configmap/peers", "-p", asJSON(c, fields{"data": fields{"ca.crt": garbled}}))
		},
		causes: []cluster.Cause{{Component: apiServer, Message: "stood down.*ConfigMap audit"}, {Component: etcd, Message: "stood down.*ConfigMap peers"}},
		event:  revisionFailed,
	}, {
		name: "other data",
		commit: func(c *cluster.Cluster) {
			setFlags(c, apiServer, "--etcd-prefix=/elsewhere")
			setFlags(c, etcd, "--force-new-cluster")
		},
		causes: []cluster.Cause{{Component: apiServer, Message: "refused.*--etcd-prefix"}, {Component: etcd, Message: "refused.*--force-new-cluster"}},
		event:  revisionRefused,
	}, {
		name: "other ports",
		commit: func(c *cluster.Cluster) {
			setFlags(c, apiServer, "--secure-port=7443")
			setFlags(c, etcd, "--listen-client-urls=https://127.0.0.1:3379")
		},
		causes: []cluster.Cause{{Component: apiServer, Message: "refused.*--secure-port"}, {Component: etcd, Message: "refused.*--listen-client-urls"}},
		event:  revisionRefused,
	}, {
		name: "no baton",
		commit: inBoth(func(c *cluster.Cluster, name component.Name) {
			editContainer(c, name, fields{"command": mainContainer(c, name).Command[1:]})
		}),
		causes: causeIn("refused.*baton", apiServer, etcd), event: revisionRefused,
	}, {
		name: "missing image of checkpointer and proxy",
		commit: func(c *cluster.Cluster) {
			setImage(c, component.Checkpointer, missingImage+":lab")
			setImage(c, component.Proxy, missingImage+":lab")
		},
		causes: causeIn(missingImage, component.Checkpointer, component.Proxy),
	}}
}

// deadEnds pass every probe. If they were proven, no later edit could take effect, their own undoing included.
func deadEnds() []mistake {
	const otherProfile = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{schedulerName: other}]
clientConnection: {kubeconfig: /etc/kubernetes/pki/clients/kube-scheduler/kubeconfig}
`
	return []mistake{{
		name: "api server that rejects the controllers",
		commit: func(c *cluster.Cluster) {
			setFlags(c, apiServer, "--service-account-key-file=/etc/kubernetes/pki/front-proxy-ca.crt")
		},
		causes: causeIn("stood down.*DaemonSet controller", apiServer), event: revisionFailed,
	}, {
		name: "scheduler that schedules nothing",
		commit: func(c *cluster.Cluster) {
			kubeSystem(c, "create", "configmap", "profile", "--from-literal=config.yaml="+otherProfile)
			mountVolume(c, scheduler, fields{"name": "profile", "configMap": fields{"name": "profile"}}, "--config=/etc/profile/config.yaml")
		},
		causes: causeIn("stood down.*real work", scheduler), event: revisionFailed,
	}, {
		name: "controller manager without rights",
		commit: func(c *cluster.Cluster) {
			setFlags(c, component.ControllerManager, "--use-service-account-credentials=false")
		},
		causes: causeIn("stood down", component.ControllerManager), event: revisionFailed,
	}}
}

// mountConfigMaps has the API server and etcd each read a file from a ConfigMap as they start.
func mountConfigMaps(c *cluster.Cluster) {
	kubeSystem(c, "create", "configmap", "audit", "--from-literal=policy.yaml="+auditPolicy)
	kubeSystem(c, "create", "configmap", "peers", "--from-file=/etc/kubernetes/pki/etcd/ca.crt")
	c.Rollout(func() {
		mountVolume(c, apiServer, fields{"name": "audit", "configMap": fields{"name": "audit"}}, auditFlags("audit")...)
		mountVolume(c, etcd, fields{"name": "peers", "configMap": fields{"name": "peers"}}, "--peer-trusted-ca-file=/etc/peers/ca.crt")
	}, apiServer, etcd)
}

func deletions() []mistake {
	deletion := func(title string, names ...component.Name) mistake {
		return mistake{
			name: "deleted " + title, core: len(names) > 1,
			commit: func(c *cluster.Cluster) {
				args := []string{"delete", "--ignore-not-found", "--wait=false"}
				for _, name := range names {
					args = append(args, resource(name))
				}
				kubeSystem(c, args...)
				c.Eventually("their pods are gone", parentsAreGone(c, names...))
			},
			causes: causeIn("DaemonSet does not exist", names...),
		}
	}
	var all []mistake
	for _, name := range usualBootPath() {
		all = append(all, deletion(string(name), name))
	}
	return append(all, deletion(string(component.Controller), component.Controller), deletion("all six", usualBootPath()...))
}

// refuseEverything has no server behind it.
const refuseEverything = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gatekeeper}
webhooks:
  - name: gatekeeper.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {namespace: default, name: gatekeeper}}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]
`

func clusterMistakes() []mistake {
	unlabelled := []cluster.Cause{{Message: "label " + cluster.RoleLabel}}
	return []mistake{{
		name: "removed role label",
		commit: func(c *cluster.Cluster) {
			c.Unlabel(c.Host.Name())
			c.Eventually("the control plane's pods are gone", parentsAreGone(c, component.ControlPlane()...))
		},
		causes: unlabelled,
	}, {
		name:   "deleted node",
		commit: func(c *cluster.Cluster) { c.Kubectl("delete", "node", c.Host.Name()) },
		// The kubelet registers again as it boots, and may not give itself a role.
		causes: []cluster.Cause{{Message: "Node was deleted"}}, causesAfterBoot: unlabelled,
	}, {
		name: "drain",
		commit: func(c *cluster.Cluster) {
			c.Kubectl("drain", c.Host.Name(), "--ignore-daemonsets", "--delete-emptydir-data", "--force", "--timeout=90s")
		},
		causes: []cluster.Cause{{Message: "cordoned"}}, pod: cluster.Created,
	}, {
		name:   "webhook that refuses everything",
		commit: func(c *cluster.Cluster) { c.Apply(refuseEverything) },
		causes: []cluster.Cause{{Message: "webhook.*gatekeeper"}}, refusesWrites: true,
	}, {
		name: "deleted rbac",
		commit: func(c *cluster.Cluster) {
			kubeSystem(c, "delete", "--ignore-not-found", "roles,rolebindings", "keelson:checkpointer", "keelson:nodes")
		},
		causes: []cluster.Cause{{Message: "keelson:checkpointer does not exist"}, {Message: "keelson:nodes does not exist"}},
	}}
}
