package render

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/assets"
	"keelson.dev/keelson/internal/outbound"
	"keelson.dev/keelson/internal/outboundconfig"
	"keelson.dev/keelson/internal/yamltext"
	"keelson.dev/keelson/pkg/config"
)

// The manifests from which nodes learn of the registry's credentials and CA, and of the proxy.
const (
	OutboundFile        = outbound.ConfigMapName + ".yaml"
	OutboundSecretsFile = outbound.ConfigMapName + "-secrets.yaml"
)

const (
	// proxyCAFile is where the autoscaler has the proxy's CA.
	proxyCAFile = "/etc/keelson/http-proxy/ca.crt"
	// loginVariable brings the proxy's login from its Secret into the variables that follow it.
	loginVariable = "KEELSON_HTTP_PROXY_LOGIN"
)

// outboundFiles leaves out a Secret of which the configuration has only the digest.
func outboundFiles(cfg *config.Cluster) ([]File, error) {
	settings := outboundconfig.Of(cfg)
	if settings.IsZero() {
		return nil, nil
	}
	rights, err := assets.Render(OutboundFile, assets.Values{})
	if err != nil {
		return nil, err
	}
	public, err := yamltext.Marshal(configMap(outbound.ConfigMapName, map[string]string{outbound.SettingsKey: settings.Public()}))
	if err != nil {
		return nil, err
	}
	files := []File{{Name: OutboundFile, Data: slices.Concat(rights, []byte(documentSeparator), public)}}
	secrets := map[string]*corev1.Secret{}
	for _, secret := range outboundconfig.Secrets(cfg) {
		if secret.Digest != "" {
			continue
		}
		login, err := outbound.ParseLogin(secret.Content)
		if err != nil {
			return nil, config.Problems{cfg.ProblemAt(secret.Field, "", "%v", err)}
		}
		secrets[secret.Name] = opaqueSecret(secret.Name, map[string][]byte{outbound.LoginKey: []byte(secret.Content), outbound.UserinfoKey: []byte(login.Userinfo())})
	}
	if len(secrets) == 0 {
		return files, nil
	}
	data, err := documents(secrets)
	return append(files, File{Name: OutboundSecretsFile, Data: data, Secret: true}), err
}

// usesProxy reports whether the workload talks to the world outside a cluster that has a proxy.
func (w *workload) usesProxy() bool {
	return w.cfg.HTTPProxy != nil && (w.name == config.ComponentAutoscaler || w.keepsDNS() || w.takesSnapshots())
}

// addProxy rolls the pods when the proxy or its login changes.
func (w *workload) addProxy(pod *corev1.PodTemplateSpec, main *corev1.Container) {
	if !w.usesProxy() {
		return
	}
	proxy := outboundconfig.Of(w.cfg).Proxy
	if w.name == config.ComponentAutoscaler {
		w.addProxyVariables(pod, main, proxy)
	} else {
		w.addProxyVolumes(pod, main, proxy)
	}
	all := sha256.New()
	fmt.Fprintln(all, pod.Annotations[FilesAnnotation], outbound.Settings{Proxy: proxy}.Public())
	if credentials := w.cfg.HTTPProxy.Credentials; credentials != nil {
		fmt.Fprintln(all, credentials.File().Sum())
	}
	setFilesHash(pod, all.Sum(nil))
}

// addProxyVolumes gives the controller files and no variables, so that its clients of the API and of etcd cannot
// find the proxy. The volumes are optional: a lost object must not stop its other work.
func (w *workload) addProxyVolumes(pod *corev1.PodTemplateSpec, main *corev1.Container, proxy *outbound.Proxy) {
	w.mountFor("httpProxy", pod, main, "http-proxy", outbound.SettingsDir, corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: outbound.ConfigMapName}, Optional: new(true)},
	})
	if proxy.Login != nil {
		w.mountFor("httpProxy", pod, main, "http-proxy-login", outbound.ProxyLoginDir, corev1.VolumeSource{
			Secret: &corev1.SecretVolumeSource{SecretName: outbound.ProxySecret, Optional: new(true)},
		})
	}
}

// addProxyVariables leaves alone a variable that the user has set.
func (w *workload) addProxyVariables(pod *corev1.PodTemplateSpec, main *corev1.Container, proxy *outbound.Proxy) {
	userinfo := ""
	if proxy.Login != nil {
		userinfo = "$(" + loginVariable + ")"
		main.Env = append(main.Env, corev1.EnvVar{Name: loginVariable, ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: outbound.ProxySecret}, Key: outbound.UserinfoKey},
		}})
	}
	own := *proxy
	own.Direct = slices.Concat(proxy.Direct, []string{"$(NODE_ADDRESS)"})
	variables := own.EnvironmentAs(userinfo)
	if proxy.CA != "" {
		source, dir := w.deliver(proxyCAFile, config.File{Content: proxy.CA}), path.Dir(proxyCAFile)
		source.ConfigMap.Items = []corev1.KeyToPath{{Key: fileKey, Path: path.Base(proxyCAFile)}}
		w.mountFor("httpProxy", pod, main, "http-proxy-ca", dir, source)
		variables = append(variables, outbound.TrustVariable(dir))
	}
	given := slices.Clone(main.Env)
	for _, variable := range variables {
		if !slices.ContainsFunc(given, func(v corev1.EnvVar) bool { return strings.EqualFold(v.Name, variable.Name) }) {
			main.Env = append(main.Env, corev1.EnvVar{Name: variable.Name, Value: variable.Value})
		}
	}
}
