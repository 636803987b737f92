resource "aws_scheduler_schedule" "retry" {
  count               = var.retry_schedule == null ? 0 : 1
  name                = "${var.name}-retry"
  schedule_expression = var.retry_schedule

  flexible_time_window {
    mode = "OFF"
  }
  target {
    arn      = aws_lambda_function.dlq_handler.arn
    role_arn = aws_iam_role.this["scheduler"].arn
    input    = jsonencode({ action = "retry", due = true })
  }
}

resource "aws_scheduler_schedule" "verify" {
  count               = var.verify_schedule == null ? 0 : 1
  name                = "${var.name}-verify"
  schedule_expression = var.verify_schedule

  flexible_time_window {
    mode = "OFF"
  }
  target {
    arn      = aws_ecs_cluster.this.arn
    role_arn = aws_iam_role.this["scheduler"].arn
    input = jsonencode({
      containerOverrides = [{ name = "job", command = concat(["verify", "--json"], var.verify_repairs ? ["--repair"] : []) }]
    })
    ecs_parameters {
      task_definition_arn = aws_ecs_task_definition.job.arn
      launch_type         = "FARGATE"
      network_configuration {
        subnets         = var.subnet_ids
        security_groups = [aws_security_group.client.id]
      }
    }
  }
}
