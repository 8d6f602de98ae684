//go:build linux

package cluster

import (
	"context"
	"fmt"
	"strings"

	"keelson.dev/keelson/e2e/lab"
)

// Greeting is what the web server serves on port 8080, and logs when it starts.
const Greeting = "hello from web"

const web = `
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: web
          image: ` + lab.BusyboxImage + `
          command: [sh, -c, "echo ` + Greeting + ` | tee /tmp/index.html; exec httpd -f -p 8080 -h /tmp"]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - {name: client, image: "` + lab.BusyboxImage + `", command: [sleep, "86400"]}
`

// DeployWeb creates the Deployments web and client and the Service web, and waits until WebAnswers.
func (c *Cluster) DeployWeb() {
	c.t.Helper()
	c.Apply(web)
	c.Eventually("the server's pod is ready", c.PodIs("web", Ready))
	c.Eventually("the client's pod is ready", c.PodIs("client", Ready))
	c.Eventually("one pod reaches the other by its Service's name", c.WebAnswers)
}

// WebAnswers is the condition that the client's pod reaches the server's through its Service, by DNS name.
func (c *Cluster) WebAnswers(context.Context) error {
	result := c.Try("kubectl", "exec", "deployment/client", "--", "timeout", "3", "wget", "-qO-", "http://web.default.svc.cluster.local/")
	if strings.TrimSpace(result.Stdout) != Greeting {
		return fmt.Errorf("%v", result)
	}
	return nil
}
