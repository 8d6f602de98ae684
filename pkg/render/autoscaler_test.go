package render

import (
	"bytes"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestAutoscalerGetsItsParameters(t *testing.T) {
	files := must(Manifests(parse(`
images: {registry: mirror.example}
addons:
  clusterAutoscaler:
    {enabled: true, provider: gce, credentialsSecret: "007", env: {"Y": "no\n$(A)"}, nodeGroups: [{name: 'https://a/"b" #$(c)', max: 3}]}`)))
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	var deployment *appsv1.Deployment
	text := files[slices.IndexFunc(files, func(f File) bool { return f.Name == "cluster-autoscaler.yaml" })].Data
	for document := range bytes.SplitSeq(text, []byte("\n"+documentSeparator)) {
		object, _, err := strict.Decode(document, nil, nil)
		if err != nil || must(meta.Accessor(object)).GetLabels()[AddonLabel] != "cluster-autoscaler" {
			t.Fatalf("apply could not remove this: %v\n%s", err, document)
		}
		deployment, _ = object.(*appsv1.Deployment)
	}
	main := deployment.Spec.Template.Spec.Containers[0]
	if variable := main.Env[len(main.Env)-1]; main.Image != "mirror.example/autoscaling/cluster-autoscaler:v1.36.1" ||
		!slices.Equal(main.Args, []string{"--cloud-provider=gce", `--nodes=0:3:https://a/"b" #$$(c)`}) ||
		variable.Name != "Y" || variable.Value != "no\n$$(A)" || main.EnvFrom[0].SecretRef.Name != "007" {
		t.Errorf("got %+v", main)
	}
}
