package change

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/baton"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/status"
	"keelson.dev/keelson/pkg/config"
)

// file is a Secret or ConfigMap that delivers one of a component's files, or another object of kube-system that apply deletes.
type file struct{ kind, name string }

func (f file) String() string { return f.kind + " " + component.Namespace + "/" + f.name }

// listFiles returns all Secrets and ConfigMaps of kube-system.
func (c *Client) listFiles(ctx context.Context) ([]corev1.Secret, []corev1.ConfigMap, error) {
	var secrets *corev1.SecretList
	var configMaps *corev1.ConfigMapList
	if err := c.persist(ctx, func(ctx context.Context) (err error) {
		if secrets, err = c.client.CoreV1().Secrets(component.Namespace).List(ctx, metav1.ListOptions{}); err == nil {
			configMaps, err = c.client.CoreV1().ConfigMaps(component.Namespace).List(ctx, metav1.ListOptions{})
		}
		return err
	}); err != nil {
		return nil, nil, err
	}
	return secrets.Items, configMaps.Items, nil
}

// planFiles finds the components' files that nothing will use.
// It looks at the cluster and not at the stored configuration, since a failed apply leaves files behind too.
func (p *Plan) planFiles(secrets []corev1.Secret, configMaps []corev1.ConfigMap, used map[file]bool) {
	consider := func(kind string, object metav1.ObjectMeta) {
		if f := (file{kind, object.Name}); fileOwner(f.name) != "" && !used[f] && slices.ContainsFunc(object.ManagedFields, isOurs) {
			p.discard(f)
		}
	}
	for _, secret := range secrets {
		consider("Secret", secret.ObjectMeta)
	}
	for _, configMap := range configMaps {
		consider("ConfigMap", configMap.ObjectMeta)
	}
}

func (p *Plan) discard(files ...file) {
	for _, f := range files {
		p.unused, p.Changes = append(p.unused, f), append(p.Changes, Change{Action: "delete", Object: f.String()})
	}
}

// usedFiles returns what the workloads will mount once the plan has been carried out.
func (p *Plan) usedFiles(objects []object, cluster status.Cluster) map[file]bool {
	used := map[file]bool{}
	mounts := func(volumes []corev1.Volume) {
		for _, volume := range volumes {
			if volume.Secret != nil {
				used[file{"Secret", volume.Secret.SecretName}] = true
			} else if volume.ConfigMap != nil {
				used[file{"ConfigMap", volume.ConfigMap.Name}] = true
			}
		}
	}
	for _, o := range objects {
		used[file{o.GetKind(), o.GetName()}] = true
		if o.isWorkload() {
			mounts(o.volumes())
		}
	}
	// An edit that stays may mount a file that the configuration has dropped.
	edited := func(kind, name string) bool {
		return slices.ContainsFunc(p.Kept, func(e Edit) bool { return e.Object == file{kind, name}.String() })
	}
	for _, set := range cluster.DaemonSets {
		if edited("DaemonSet", set.Name) {
			mounts(set.Spec.Template.Spec.Volumes)
		}
	}
	for _, deployment := range cluster.Deployments {
		if edited("Deployment", deployment.Name) {
			mounts(deployment.Spec.Template.Spec.Volumes)
		}
	}
	return used
}

// checkDigests looks for the secret files that are given only by digest.
func (p *Plan) checkDigests(running *config.Cluster, secrets []corev1.Secret) {
	for _, name := range config.ComponentNames() {
		var held []string
		for _, secret := range secrets {
			for _, content := range secret.Data {
				if fileOwner(secret.Name) == name {
					held = append(held, baton.Digest(content))
				}
			}
		}
		for _, f := range p.config.Components[name].Files {
			if f.Digest == "" || slices.Contains(held, f.Digest) {
				continue
			}
			p.lacksSecret(slices.Contains(running.Components[name].Files, f),
				"components.%s.files: no Secret holds %s with that digest; give its text in content or from", name, f.Path)
		}
	}
}

// lacksSecret refuses a secret that is given only by a digest which nothing matches. If the stored configuration has the
// same one it makes a note instead, since that configuration must stay able to restore everything else.
func (p *Plan) lacksSecret(isStored bool, format string, args ...any) {
	if isStored {
		p.note(format, args...)
	} else {
		p.refuse(format, args...)
	}
}

func hasSecret(secrets []corev1.Secret, name string) bool {
	return slices.ContainsFunc(secrets, func(s corev1.Secret) bool { return s.Name == name })
}

func (c *Client) discard(ctx context.Context, f file) error {
	request := c.client.CoreV1().ConfigMaps(component.Namespace).Delete
	switch f.kind {
	case "Secret":
		request = c.client.CoreV1().Secrets(component.Namespace).Delete
	case "Role":
		request = c.client.RbacV1().Roles(component.Namespace).Delete
	case "RoleBinding":
		request = c.client.RbacV1().RoleBindings(component.Namespace).Delete
	case "DaemonSet":
		request = c.client.AppsV1().DaemonSets(component.Namespace).Delete
	}
	return c.remove(ctx, f, func(ctx context.Context) error { return request(ctx, f.name, metav1.DeleteOptions{}) })
}
