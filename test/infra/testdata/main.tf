# What the example expects to find, and the example itself.

provider "aws" {
  skip_metadata_api_check     = true
  skip_credentials_validation = true
}

variable "zip" {}

resource "aws_vpc" "this" {
  cidr_block           = "10.0.0.0/16"
  enable_dns_hostnames = true
}

resource "aws_subnet" "this" {
  vpc_id     = aws_vpc.this.id
  cidr_block = "10.0.1.0/24"
}

resource "aws_security_group" "servers" {
  vpc_id = aws_vpc.this.id
}

module "example" {
  source = "../../../infra/terraform/examples/complete"

  image             = "walrelay:v9.8.7"
  dlq_handler_zip   = var.zip
  vpc_id            = aws_vpc.this.id
  subnet_ids        = [aws_subnet.this.id]
  security_group_id = aws_security_group.servers.id
  secret_name       = "shop"

  # moto cannot describe a replication group's nodes, so only tofu test covers it.
  state_redis_node_type = null
}

output "walrelay" {
  value = module.example.walrelay
}
