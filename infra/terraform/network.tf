resource "aws_security_group" "client" {
  name_prefix = "${var.name}-client-"
  description = "What the relay, its jobs and its function may reach"
  vpc_id      = var.vpc_id
  tags        = var.tags

  # On destroy, Lambda needs its policy to take its network interfaces out of this group.
  depends_on = [aws_iam_role_policy.this]
}

resource "aws_vpc_security_group_egress_rule" "address" {
  for_each          = var.egress
  description       = each.key
  security_group_id = aws_security_group.client.id
  cidr_ipv4         = each.value.cidr
  ip_protocol       = "tcp"
  from_port         = each.value.port
  to_port           = each.value.port
  tags              = var.tags
}

locals {
  peers = merge(var.peers, { for group in aws_security_group.state : "its state Redis" => { security_group_id = group.id, port = 6379 } })
}

resource "aws_vpc_security_group_egress_rule" "peer" {
  for_each                     = local.peers
  security_group_id            = aws_security_group.client.id
  referenced_security_group_id = each.value.security_group_id
  ip_protocol                  = "tcp"
  from_port                    = each.value.port
  to_port                      = each.value.port
  tags                         = merge(var.tags, { Name = "${var.name} to ${each.key}" })
}

resource "aws_vpc_security_group_ingress_rule" "peer" {
  for_each                     = local.peers
  security_group_id            = each.value.security_group_id
  referenced_security_group_id = aws_security_group.client.id
  ip_protocol                  = "tcp"
  from_port                    = each.value.port
  to_port                      = each.value.port
  tags                         = merge(var.tags, { Name = "${var.name} to ${each.key}" })
}

resource "aws_security_group" "api" {
  name_prefix = "${var.name}-api-"
  description = "Who may reach the relay"
  vpc_id      = var.vpc_id
  tags        = var.tags
}

resource "aws_vpc_security_group_ingress_rule" "api" {
  count             = length(var.api_cidrs)
  security_group_id = aws_security_group.api.id
  cidr_ipv4         = var.api_cidrs[count.index]
  ip_protocol       = "tcp"
  from_port         = 8080
  to_port           = 8080
  tags              = var.tags
}
