# What the provider may do. docs/nomad.md shows how to apply it.

# Functions are jobs in this namespace. Keep other jobs out of it: Nomad cannot
# limit these rights to some of a namespace's jobs. read-fs is for the log files;
# it does not open a task's secrets directory.
namespace "openfaas" {
  capabilities = ["list-jobs", "read-job", "submit-job", "read-fs"]

  variables {
    # The records of functions, namespaces and secrets.
    path "faas-caravan/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }

    # The provider's own variable, where registry logins are renewed.
    path "nomad/jobs/faas-caravan" {
      capabilities = ["read"]
    }

    # The secrets of each function's job. "openfaas" is the installation setting.
    path "nomad/jobs/openfaas-*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}

# Which nodes are up, and how fast their cores are.
node {
  policy = "read"
}

# Whether memory oversubscription is on.
operator {
  policy = "read"
}
