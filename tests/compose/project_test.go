package compose

import (
	"path/filepath"
	"testing"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const repository = "../.."

var nodeNames = []string{"n1", "n2", "n3"}

// loadProject checks the file against Compose's schema and rules, as `docker compose config` does.
func loadProject(t *testing.T, profiles ...string) *types.Project {
	options, err := cli.NewProjectOptions([]string{filepath.Join(repository, "docker-compose.yml")}, cli.WithProfiles(profiles))
	require.NoError(t, err)
	project, err := options.LoadProject(t.Context())
	require.NoError(t, err)
	return project
}

func TestPrometheusIsAnOption(t *testing.T) {
	assert.Equal(t, []string{"n1", "n2", "n3", "secrets"}, loadProject(t).ServiceNames())
	assert.Equal(t, []string{"monitor-key", "n1", "n2", "n3", "prometheus", "secrets"}, loadProject(t, "prometheus").ServiceNames())
}

func TestNothingIsExposed(t *testing.T) {
	project := loadProject(t, "prometheus")
	for name, service := range project.Services {
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		for _, variable := range []string{"BUSD_ROOT_KEY", "BUSD_CLUSTER_SECRET", "BUSD_ALLOW_PLAINTEXT"} {
			assert.NotContains(t, service.Environment, variable, name)
		}
	}
	for _, volume := range project.Services["prometheus"].Volumes {
		assert.Contains(t, []string{"prometheus", "monitor"}, volume.Source, "Prometheus must see no other secret")
	}
}
