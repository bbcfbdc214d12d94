package compose

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/busd/busd/client"
	"github.com/busd/busd/pki"
	"github.com/busd/busd/secretfile"
)

// A user is on the host, and has followed docs/docker.md.
type user struct {
	t                         *testing.T
	program, servers, keyFile string
}

func newUser(t *testing.T, e *engine, imageRoot string) user {
	page := string(readFile(t, repository, "docs", "docker.md"))
	copied := regexp.MustCompile(`docker compose cp (\w+):(\S+) \.`).FindStringSubmatch(page)
	servers := regexp.MustCompile(`BUSCTL_SERVER=(\S+)`).FindStringSubmatch(page)
	return user{t, filepath.Join(imageRoot, "usr/local/bin/busctl"), servers[1], filepath.Join(e.containers[copied[1]].root, copied[2])}
}

func (u user) try(words string) (string, error) {
	cmd := exec.CommandContext(u.t.Context(), u.program, strings.Fields(words)...)
	cmd.Env = []string{"BUSCTL_SERVER=" + u.servers, "BUSCTL_ACCESS_KEY_FILE=" + u.keyFile}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (u user) busctl(words string) string {
	u.t.Helper()
	output, err := u.try(words)
	require.NoError(u.t, err, "busctl %s: %s", words, output)
	return output
}

func secretIn(t *testing.T, path string) string {
	secret, err := secretfile.Read(path)
	require.NoError(t, err)
	return secret
}

func (u user) sdk(servers string) *client.Client {
	c, err := client.New(servers, client.AccessKey(secretIn(u.t, u.keyFile)))
	require.NoError(u.t, err)
	u.t.Cleanup(func() { _ = c.Close() })
	return c
}

// send gives its messages enough keys to reach every store, and returns their bodies.
func (u user) send(c *client.Client, label string) (bodies []string) {
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	defer cancel()
	for i := range 24 {
		body := fmt.Sprint(label, i)
		_, err := c.Sender("orders").Send(ctx, &client.Message{PartitionKey: body, Body: []byte(body)})
		require.NoError(u.t, err)
		bodies = append(bodies, body)
	}
	return bodies
}

func (u user) receive(c *client.Client, want []string) {
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	defer cancel()
	receiver := c.Receiver("orders")
	var got []string
	for len(got) < len(want) {
		messages, err := receiver.Receive(ctx, len(want))
		require.NoError(u.t, err, "after %s", got)
		for _, m := range messages {
			require.NoError(u.t, m.Complete(ctx))
			got = append(got, string(m.Body))
		}
	}
	assert.ElementsMatch(u.t, want, got)
	require.NoError(u.t, receiver.Close(ctx))
}

func TestTheClusterFromTheHost(t *testing.T) {
	imageRoot := onOwnHost(t)
	if imageRoot == "" {
		return
	}
	project := loadProject(t, "prometheus")
	e := newEngine(t, imageRoot, project)
	n1, n2 := e.containers["n1"], e.containers["n2"]
	upAndWait := func() {
		e.up(nodeNames...)
		for _, name := range nodeNames {
			e.containers[name].awaitHealth()
		}
	}
	e.up("n1")
	assert.False(t, n1.healthy(), "a node is not ready before the cluster has formed")
	upAndWait()
	assert.Equal(t, e.image.healthcheck, []string(n1.service.HealthCheck.Test))
	_, err := net.Dial("tcp", n1.address+":7420")
	require.ErrorIs(t, err, syscall.ENETUNREACH)

	u := newUser(t, e, imageRoot)
	rootKey := secretIn(t, u.keyFile)
	t.Log(u.busctl("cluster wait --timeout 1m"))
	u.busctl("queue create orders --fragments 4")
	refusal, _ := u.try("queue list --access-key-file=")
	assert.Contains(t, refusal, "needs an access key")
	_, err = u.try("queue list --plaintext --retry-for 0s")
	assert.Error(t, err)
	u.busctl("queue list --ca-file " + filepath.Join(n2.root, "data/tls/ca.pem"))
	inside, err := n1.exec("busctl", "queue", "list")
	require.NoError(t, err, inside)
	assert.Contains(t, inside, "orders")

	c := u.sdk(u.servers)
	status, err := c.Cluster().Status(t.Context())
	require.NoError(t, err)
	require.Len(t, status.Nodes, len(nodeNames))
	for _, node := range status.Nodes {
		published := project.Services[node.Name].Ports[0]
		require.Equal(t, net.JoinHostPort(published.HostIP, published.Published), node.Address)
		u.receive(c, u.send(u.sdk(node.Address), node.Name+"-"))
	}
	e.provideFor(e.containers["prometheus"])
	scrape(t, e, project)

	before := u.send(c, "before")
	n1.stop()
	u.receive(c, append(before, u.send(c, "after")...))
	u.busctl("send orders teas --key k")
	assert.Contains(t, u.busctl("receive orders --wait 30s"), "teas")

	// As `down` and `up` again.
	kept := u.send(c, "kept")
	n2.stop()
	e.containers["n3"].stop()
	upAndWait()
	assert.Equal(t, rootKey, secretIn(t, u.keyFile))
	u.receive(c, kept)
	e.provideFor(e.containers["prometheus"])
	scrape(t, e, project)
	for name, container := range e.containers {
		log, _ := os.ReadFile(container.log) // Prometheus has none
		assert.NotContains(t, string(log), rootKey, name)
	}
}

// scrape does what Prometheus is configured to, from its network and with its volume.
func scrape(t *testing.T, e *engine, project *types.Project) {
	var config struct {
		Jobs []struct {
			Scheme string
			TLS    struct {
				CAFile string `yaml:"ca_file"`
			} `yaml:"tls_config"`
			Auth struct {
				Username     string
				PasswordFile string `yaml:"password_file"`
			} `yaml:"basic_auth"`
			Static []struct{ Targets []string } `yaml:"static_configs"`
		} `yaml:"scrape_configs"`
	}
	prometheus := e.containers["prometheus"].service
	require.NoError(t, yaml.Unmarshal([]byte(project.Configs[prometheus.Configs[0].Source].Content), &config))
	require.Equal(t, e.image.user, prometheus.User, "only their owner can read the files")
	onHost := func(path string) string {
		for _, v := range prometheus.Volumes {
			if rest, ok := strings.CutPrefix(path, v.Target); ok {
				return filepath.Join(e.volumes, v.Source, rest)
			}
		}
		return ""
	}
	job := config.Jobs[0]
	roots, err := pki.ReadRoots(onHost(job.TLS.CAFile))
	require.NoError(t, err)
	web := http.Client{Timeout: patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			name, port, _ := net.SplitHostPort(address)
			return dialFrom(prometheus.Name, net.JoinHostPort(e.containers[name].address, port))
		},
	}}
	require.Len(t, job.Static[0].Targets, len(nodeNames))
	for _, target := range job.Static[0].Targets {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, job.Scheme+"://"+target+"/metrics", nil)
		require.NoError(t, err)
		request.SetBasicAuth(job.Auth.Username, secretIn(t, onHost(job.Auth.PasswordFile)))
		require.EventuallyWithT(t, func(t *assert.CollectT) { // a new key takes a moment to reach every node
			response, err := web.Do(request)
			require.NoError(t, err)
			defer response.Body.Close()
			metrics, _ := io.ReadAll(response.Body)
			assert.Contains(t, string(metrics), "busd_store_up")
		}, patience, poll, target)
	}
}
