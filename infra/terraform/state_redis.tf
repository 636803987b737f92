# It holds only what can be lost, so it has one node and no backups. It has no password, which
# would be in the state: only the clients' security group reaches it.

resource "aws_security_group" "state" {
  count       = var.state_redis_node_type == null ? 0 : 1
  name_prefix = "${var.name}-state-"
  description = "Who may reach the state Redis"
  vpc_id      = var.vpc_id
  tags        = var.tags
}

resource "aws_elasticache_subnet_group" "state" {
  count      = length(aws_security_group.state)
  name       = "${var.name}-state"
  subnet_ids = var.subnet_ids
  tags       = var.tags
}

resource "aws_elasticache_replication_group" "state" {
  count                      = length(aws_security_group.state)
  replication_group_id       = "${var.name}-state"
  description                = "Staged backfill chunks and the dashboard's charts"
  engine                     = "valkey"
  engine_version             = "8.0"
  node_type                  = var.state_redis_node_type
  num_cache_clusters         = 1
  subnet_group_name          = aws_elasticache_subnet_group.state[0].name
  security_group_ids         = [aws_security_group.state[0].id]
  transit_encryption_enabled = true
  at_rest_encryption_enabled = true
  tags                       = var.tags
}
