package checkpoint_test

import "testing"

func TestEnvironmentBecomesValuesInTheKubeletsOrder(t *testing.T) {
	_, pod := convertSpec(t, `
containers:
- env:
  - {name: DB_user, value: bob}
  - {name: COLOUR, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}
  - {name: GREETING, value: "hello $(COLOUR)"}
  - {name: SIZE, valueFrom: {configMapKeyRef: {name: settings, key: size, optional: true}}}
  - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  envFrom:
  - {prefix: DB_, secretRef: {name: login}}
  - secretRef: {name: none, optional: true}`)
	container := pod.Spec.Containers[0]
	expectYAML(t, container.EnvFrom, `null`)
	expectYAML(t, container.Env, `
- {name: DB_password, value: "pa$$(user)"}
- {name: DB_user, value: ann}
- {name: DB_user, value: bob}
- {name: COLOUR, value: red}
- {name: GREETING, value: "hello $(COLOUR)"}
- {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}`)
}
