package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/quire/quire/cluster"
)

// joinFlags say how to reach a cluster.
type joinFlags struct {
	Join            []string `placeholder:"ADDR" help:"Join the cluster at a hub's HOST:PORT, or on your own NATS at nats://… or tls://…; may be repeated."`
	ClusterKey      string   `type:"path" placeholder:"FILE" help:"The file with the cluster's secret. The first node makes it if there is none."`
	NATSCredentials string   `name:"nats-credentials" type:"path" placeholder:"FILE" help:"A credentials file for your own NATS."`
}

func (f *joinFlags) config() (cluster.Config, error) {
	if f.ClusterKey == "" {
		return cluster.Config{}, errors.New("a cluster needs --cluster-key")
	}
	key, err := cluster.ReadKey(f.ClusterKey)
	if errors.Is(err, fs.ErrNotExist) {
		return cluster.Config{}, fmt.Errorf("there is no key file %s: copy the first node's, or make one with "+
			"quire cluster key", f.ClusterKey)
	} else if err != nil {
		return cluster.Config{}, fmt.Errorf("--cluster-key: %w", err)
	}
	config := cluster.Config{Key: key, Credentials: f.NATSCredentials}
	for _, entry := range f.Join {
		config.Join = append(config.Join, strings.TrimSpace(entry))
	}
	return config, nil
}

// nodeFlags make a server a node of a cluster.
type nodeFlags struct {
	Cluster   string    `placeholder:"ADDR" help:"Be a hub of a cluster, which other nodes join at this HOST:PORT. Other hubs use the port 1000 higher."`
	Reach     joinFlags `embed:""`
	Advertise string    `placeholder:"ADDR" help:"The address under which other nodes reach this hub, if not that of --cluster."`
	NodeName  string    `placeholder:"NAME" help:"The node's name, as in X-Quire-Node (default: the host's, and some random letters)."`
}

func (f *nodeFlags) wanted() bool { return f.Cluster != "" || len(f.Reach.Join) > 0 }

// Validate refuses a flag that has no effect without another.
func (f *nodeFlags) Validate() error {
	switch {
	case f.wanted() && f.Reach.ClusterKey == "":
		return errors.New("--cluster and --join need --cluster-key")
	case !f.wanted() && f.Reach.ClusterKey+f.Reach.NATSCredentials+f.NodeName != "":
		return errors.New("--cluster-key, --nats-credentials and --node-name need --cluster or --join")
	case f.Advertise != "" && f.Cluster == "":
		return errors.New("--advertise needs --cluster")
	}
	return nil
}

// start returns the node, or nil if the flags ask for none.
func (f *nodeFlags) start(logger *slog.Logger) (*cluster.Node, error) {
	if !f.wanted() {
		return nil, nil
	}
	if len(f.Reach.Join) == 0 {
		created, err := cluster.CreateKey(f.Reach.ClusterKey)
		if err != nil {
			return nil, fmt.Errorf("--cluster-key: %w", err)
		} else if created {
			logger.Info("made the cluster's key; copy it to every node", "file", f.Reach.ClusterKey)
		}
	}
	config, err := f.Reach.config()
	if err != nil {
		return nil, err
	}
	config.Listen, config.Advertise, config.Name = f.Cluster, f.Advertise, f.NodeName
	config.Logger, config.Loaded = logger, limitHeap
	return cluster.Start(config)
}

type clusterCommand struct {
	Status      clusterStatusCommand      `cmd:"" help:"Show the nodes, with their load, reuse and transfers."`
	Key         clusterKeyCommand         `cmd:"" help:"Make a key file, for a cluster without a first node that would."`
	Certificate clusterCertificateCommand `cmd:"" help:"Write the files with which your own NATS has mutual TLS with the nodes."`
}

type clusterKeyCommand struct {
	File string `arg:"" type:"path" help:"The file to write."`
}

func (k *clusterKeyCommand) Run(*console) error {
	created, err := cluster.CreateKey(k.File)
	if err == nil && !created {
		return fmt.Errorf("%s exists already", k.File)
	}
	return err
}

type clusterCertificateCommand struct {
	Hosts      []string `arg:"" help:"The names and addresses under which nodes reach the NATS server."`
	ClusterKey string   `required:"" type:"path" placeholder:"FILE" help:"The file with the cluster's secret."`
	Out        string   `default:"." env:"-" type:"path" placeholder:"DIR" help:"The folder for ca.pem, nats.pem and nats-key.pem (default ${default})."`
}

func (k *clusterCertificateCommand) Run(c *console) error {
	config, err := (&joinFlags{ClusterKey: k.ClusterKey}).config()
	if err != nil {
		return err
	}
	issued, err := cluster.IssueCertificate(config.Key, k.Hosts...)
	if err != nil {
		return err
	}
	files := []struct {
		name    string
		content []byte
	}{{"ca.pem", issued.Authority}, {"nats.pem", issued.Certificate}, {"nats-key.pem", issued.PrivateKey}}
	for _, file := range files {
		if _, err := os.Lstat(filepath.Join(k.Out, file.name)); err == nil {
			return fmt.Errorf("%s exists already: remove it, or choose another --out", filepath.Join(k.Out, file.name))
		}
	}
	if err := os.MkdirAll(k.Out, 0o700); err != nil {
		return err
	}
	for _, file := range files {
		if err := os.WriteFile(filepath.Join(k.Out, file.name), file.content, 0o600); err != nil {
			return err
		}
	}
	c.note("wrote ca.pem, nats.pem and nats-key.pem to %s", k.Out)
	return nil
}
